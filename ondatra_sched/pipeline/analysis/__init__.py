"""Finds out what a query reads and what its rows depend on."""
