"""Delivery: what follows a model's commit, records the version that it delivered, and catches up."""
