"""Python sources: a fetch(state) that yields rows."""
