"""A project's folder: where things are, and the files that configure it."""
