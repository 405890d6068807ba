"""Constraints and warnings, run before a table is published."""
