from pathlib import Path

import pytest

from tests.incremental.generated import SOURCES, Trial, run_trial
from tests.incremental.shapes import LOCAL, REWRITTEN, TRAPS


@pytest.mark.parametrize("seed", range(2))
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


def test_rewritten_shapes_are_maintained_and_exact(tmp_path):
    trial = Trial(tmp_path, 1)
    names = [trial.add(shape.format(a="one", b="two", c="three", n=2)) for shape in REWRITTEN]
    trial.tick()
    for changed in (["one"], ["two"], SOURCES, SOURCES):
        trial.change(changed)
        results = trial.tick()
        maintained = {trial.queries[name]: results[f"main.{name}"] for name in names}
        assert {query: one.reason for query, one in maintained.items() if one.action == "rebuild"} == {}


def test_shapes_that_only_look_local_are_exact(tmp_path):
    trial = Trial(tmp_path, 5)
    for shape in TRAPS:
        trial.add(shape.format(a="one", b="two", c="three", n=2))
    trial.tick()
    for changed in (*([name] for name in SOURCES), SOURCES, SOURCES):
        trial.change(changed)
        trial.tick()
    for construct in ("LIMIT", "no PARTITION BY", "can reach every row"):
        assert any(construct in reason for reason in trial.refusals)


def test_awkward_queries_are_exact(tmp_path):
    trial = Trial(tmp_path, 5)
    for query in Path(__file__).with_name("awkward.sql").read_text().splitlines()[1:]:
        trial.add(query)
    trial.tick()
    trial.tally.clear()
    for changed in (["one"], ["two"], SOURCES):
        trial.change(changed)
        trial.tick()
    assert trial.tally["incremental"] > 2 * trial.tally["rebuild"]
