"""Delivers a committed model to files and to other databases, and catches up after a failure."""
