"""Schedules in the scheduler of the OS.

Each operation returns what `--json` prints:

    install.install(layout, cron, backend=None, force=False)    install.dry_run(layout, cron, backend=None)
    status.status(layout, job)    status.list_schedules()       status.job_states(layout)
    control.suspend(layout, job, force=False)                   control.run_now(layout, job)
    control.resume(layout, job, check_job, force=False)
    control.remove(layout, job, everything=False, force=False)  control.remove_by_id(project_id)
    sync.sync(layout, check_job, backend=None, dry_run=False, force=False)
    sync.sync_after_save(layout, check_job)

`check_job(settings, job)` raises an OndatraError for a job that cannot run. `firing` is what a timer starts.
"""
