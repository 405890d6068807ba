"""Cron expressions as sets. Pure."""
