"""The command line: the only typer and rich, with a file for each command."""
