"""Connections to other systems, shared by jobs, sources and outputs."""
