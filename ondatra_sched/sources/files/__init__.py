"""CSV, JSON and Parquet files: what changed in them, and how to read them right."""
