"""The ways in which rows are applied to a model's table, one for each kind."""
