"""Writes and reads the log of each job."""
