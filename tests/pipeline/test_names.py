import pytest

from tests.pipeline.names import check


@pytest.mark.parametrize("seed", range(2))
def test_random_projects_of_views_macros_and_shared_names_equal_plain_duckdb(project, seed):
    assert check(seed, project).keys() == {"rebuild", "incremental", "skip"}
