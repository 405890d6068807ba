"""From a folder of models to fresh tables."""
