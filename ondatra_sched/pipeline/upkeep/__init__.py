"""Brings each model's table up to date: decides, writes, checks and publishes."""
