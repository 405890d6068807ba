"""The kinds of model that keep history: append, merge and scd2."""
