"""Releases: stored copies of a project's code, and when a tick takes up the files as a new one."""
