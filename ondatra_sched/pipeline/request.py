"""What a run of the pipeline is asked to do."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Request:
    select: tuple[str, ...] = ()  # `m`, `+m`, `m+`; none means every model
    full: bool = False
    reset: tuple[str, ...] = ()
    dry_run: bool = False
