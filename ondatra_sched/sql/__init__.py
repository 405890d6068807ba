"""SQL as text and as a parse tree. Nothing here needs a database."""
