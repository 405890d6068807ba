"""Schedules in the scheduler of the OS."""
