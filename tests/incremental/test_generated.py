import pytest

from tests.incremental.generated import SOURCES, Trial, run_trial
from tests.incremental.shapes import LOCAL, TRAPS


@pytest.mark.parametrize("seed", range(4))
def test_random_pipelines_equal_a_rebuild_after_every_tick(tmp_path, seed):
    tally, _ = run_trial(tmp_path, seed, models=25, ticks=6)
    assert tally["incremental"] > tally["rebuild"]


@pytest.mark.parametrize("wrapping", ["{}", "WITH inner_ AS ({}) SELECT * FROM inner_"])
def test_every_local_shape_is_maintained_with_both_inputs_changing(tmp_path, wrapping):
    trial = Trial(tmp_path, 1)
    for shape in LOCAL:
        trial.add(wrapping.format(shape.format(a="one", b="two", n=2)))
    trial.tick()
    for _ in range(4):
        trial.change(SOURCES)
        rebuilt = {
            trial.queries.get(name[5:], name): result.reason
            for name, result in trial.tick().items()
            if result.action == "rebuild"
        }
        assert rebuilt == {}


def test_shapes_that_only_look_local_are_exact(tmp_path):
    trial = Trial(tmp_path, 2)
    for shape in TRAPS:
        trial.add(shape.format(a="one", b="two", c="three"))
    trial.tick()
    for _ in range(6):
        trial.change(SOURCES)
        results = trial.tick()
    reasons = " ".join(result.reason for result in results.values())
    for construct in ("ROLLUP", "NOT IN", "scalar subquery", "LIMIT", "FULL JOIN", "EXCEPT"):
        assert construct in reasons
