"""What a run of the pipeline is asked to do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Request:
    select: tuple[str, ...] = ()  # `m`, `+m`, `m+`, `mart.*`; none means every model
    exclude: tuple[str, ...] = ()
    full: bool = False
    reset: tuple[str, ...] = ()
    adopt: tuple[str, ...] = ()  # models that take over a table which they did not build
    dry_run: bool = False
    force: bool = False  # release the files even on another branch, or roll back without the history
    rollback: bool = False
    by_os: bool = False

    @property
    def is_whole(self) -> bool:
        return not (self.select or self.exclude)
