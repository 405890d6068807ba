"""Builds the arguments that a unit passes to the program. On the idle path."""

FORMAT = 1  # of installed units, their argv included
WATCHER = ""  # stands where a job's name would


def firing_argv(
    backend: str, project_id: str, inode: int, root: str, job: str, guard: str = ""
) -> "list[str]":
    """Return the arguments. With the cron `guard`, a firing counts only once one of its slots has passed."""
    timer = ["--timer", f"v{FORMAT}:{backend}:{project_id}:{inode}", "--project", root]
    if job == WATCHER:
        return ["schedule", "sync", *timer]
    return ["run", *timer, "--job", job, *(["--only-after", guard] if guard else [])]
