"""What the engine stores about each table, beside its rows."""
