"""The formats of data files. Each is a `Reader`, named in `registry.py`."""
