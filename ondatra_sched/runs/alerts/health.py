"""Says what is wrong with a schedule whose runs succeed: stale data, and alerts that did not arrive."""

from collections.abc import Iterator

from ondatra_sched.project.layout import Layout
from ondatra_sched.project.settings import PIPELINE
from ondatra_sched.runs.history.reader import stale_models, undelivered_alerts


def signal_problems(layout: Layout, job: str, now: float) -> Iterator[str]:
    """Yield each problem with its fix."""
    for model, text in stale_models(layout, now) if job == PIPELINE else ():
        yield f"{model} is stale: {text}. Check what feeds it."
    last = {alert.channel: alert for alert in reversed(undelivered_alerts(layout)) if alert.job == job}
    for alert in last.values():
        fate = "was refused, and dropped" if alert.dropped else "is not delivered yet"
        cause = (alert.error or "the next run sends it").rstrip(".")
        yield f"An alert by {alert.channel} {fate}: {cause}. Try the channel with `ondatrasql alerts test`."
