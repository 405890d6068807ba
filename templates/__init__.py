"""Templates of unit files, and the starter project."""
