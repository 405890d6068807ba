"""Keeps copies of the tables that models read from the connections of ondatra.toml."""
