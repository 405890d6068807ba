"""What a run of the pipeline is asked to do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Request:
    select: tuple[str, ...] = ()  # `m`, `+m`, `m+`; none means every model
    full: bool = False
    reset: tuple[str, ...] = ()
    dry_run: bool = False
    exclude: tuple[str, ...] = ()
    adopt: tuple[str, ...] = ()  # models that take over a table which they did not build
    force: bool = False  # release the files even on another branch, or roll back without the history
    rollback: bool = False
    by_os: bool = False
