"""What every run has: a lock, a history, a log and alerts."""
