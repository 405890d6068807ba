"""Named SQL jobs and their connections."""
