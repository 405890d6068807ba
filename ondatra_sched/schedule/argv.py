"""Builds the arguments that a unit passes to the program. On the idle path."""

FORMAT = 1  # of installed units, their argv included
WATCHER = ""  # stands where a job's name would
HANDOVER = "ONDATRA_HANDOVER"  # a variable: "trigger attempt", from a process to the one that it starts
# A cron, the instant from which it counts, its zone, and whether the file held just that cron when written.
GUARD_OPTIONS = ("--only-after", "--since", "--zone", "--exact")


def firing_argv(
    backend: str, project_id: str, inode: int, root: str, job: str, guard: "tuple[str, ...]" = ()
) -> "list[str]":
    """Return the arguments. `guard` holds the values of the first so many `GUARD_OPTIONS`."""
    timer = ["--timer", f"v{FORMAT}:{backend}:{project_id}:{inode}", "--project", root]
    if job == WATCHER:
        return ["schedule", "sync", *timer]
    return [
        "run",
        *timer,
        "--job",
        job,
        *(word for pair in zip(GUARD_OPTIONS, guard, strict=False) for word in pair),
    ]
