"""Windows Task Scheduler."""
