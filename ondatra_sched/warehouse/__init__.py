"""The only duckdb: sessions, the parser, and tables as bags of rows."""
