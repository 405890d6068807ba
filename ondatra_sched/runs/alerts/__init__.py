"""Tells people what has begun to fail, and what has recovered."""
