"""Local files: which there are, how they changed, and keeping a table equal to them."""
