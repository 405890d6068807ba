"""Reads cron expressions as sets, and says when they fire. It does no input or output."""
