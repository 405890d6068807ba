"""Records runs and undelivered alerts in a SQLite file, and reads them back."""
