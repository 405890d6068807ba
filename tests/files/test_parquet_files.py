"""Parquet files are matched by column name, and lose no value to a common type."""


def test_parquet_files_may_add_columns_and_widen_types(source, project):
    project.parquet("d/1.parquet", "SELECT 1 AS a")
    project.parquet("d/2.parquet", "SELECT 2.75::DOUBLE AS A, 'x' AS b")
    source.load({}, "FROM 'd/*.parquet'")
    project.parquet("d/3.parquet", "SELECT 3 AS a")
    assert source.change() == (1, 0)
    assert source.rows == [(1, None), (2.75, "x"), (3, None)]
    project.parquet("d/4.parquet", "SELECT 9007199254740993 AS a")
    assert "4.parquet: column a" in source.failure(source.run())


def test_parquet_keeps_its_virtual_columns_and_partitions(source, project):
    project.parquet("d/k=1/a.parquet", "SELECT 5 AS a")
    source.load({}, "SELECT *, file_row_number, filename[-9:] FROM 'd/*/*.parquet'")
    assert source.rows == [(5, 1, 0, "a.parquet")]


def test_a_parquet_file_cut_short_is_named(source, project):
    project.parquet("a.parquet", "SELECT 5 AS a")
    assert "a.parquet" in source.failure(
        source.load({"a.parquet": (project.root / "a.parquet").read_bytes()[:-9]})
    )


def test_a_parquet_file_that_shares_no_column_is_named(source, project):
    project.parquet("d/1.parquet", "SELECT 1 AS a, 2 AS b")
    project.parquet("d/2.parquet", "SELECT 'x' AS error")
    assert "2.parquet shares no column" in source.failure(source.load({}, "FROM 'd/*.parquet'"))
