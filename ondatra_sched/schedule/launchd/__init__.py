"""launchd agents."""
