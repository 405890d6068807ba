"""Shapes as analysts stack them, against a rebuild."""

import pytest

from tests.incremental.generated import SOURCES, Trial
from tests.incremental.shapes import STACKED


@pytest.mark.parametrize("seed", range(2))
def test_stacked_shapes_are_maintained_and_exact(tmp_path, seed):
    trial = Trial(tmp_path, seed)
    names = [trial.add(shape.format(a="one", b="two", c="three")) for shape in STACKED]
    trial.tick()
    for changed in (*([name] for name in SOURCES), SOURCES, SOURCES):
        trial.change(changed)
        results = trial.tick()
        maintained = {trial.queries[name]: results[f"main.{name}"] for name in names}
        assert {query: one.reason for query, one in maintained.items() if one.action == "rebuild"} == {}
