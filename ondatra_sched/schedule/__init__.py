"""Installs schedules in a scheduler, and reads them back.

`install`, `status`, `control` and `sync` hold the operations, each of which returns what `--json` prints.
They read the OS through `installed` and alter it through `change`. `firing` is what a timer starts.
"""
