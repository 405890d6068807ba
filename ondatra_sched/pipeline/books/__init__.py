"""The engine's own records in the warehouse: state, and changes still owed to dependants."""
