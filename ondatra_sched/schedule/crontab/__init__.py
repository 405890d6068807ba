"""The user's crontab."""
