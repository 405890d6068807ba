"""A query's logical plan: how it is built, and what can be asked of it."""
