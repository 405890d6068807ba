"""What bringing one table up to date came to."""

from dataclasses import dataclass, field


@dataclass
class Outcome:
    action: str
    reason: str
    inserted: int = 0
    deleted: int = 0
    notes: list[str] = field(default_factory=list)
