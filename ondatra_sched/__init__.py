"""Keep DuckDB tables fresh from plain SQL, on the scheduler the OS already has."""

__version__ = "0.2.0"

# Importing `typing` would cost an idle tick a third of its budget; type checkers know this name.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ondatra_sched.api import Project
    from ondatra_sched.errors import OndatraError

__all__ = ["OndatraError", "Project"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("ondatra_sched.api" if name == "Project" else "ondatra_sched.errors"), name)
