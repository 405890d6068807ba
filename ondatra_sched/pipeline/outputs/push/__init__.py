"""Keeps a table of another database equal to a model."""
