"""History is not doubled where the release read a file otherwise."""

from tests.materializations.test_history_cases import KINDS

FILES = {
    "stray.tsv": 'id\tv\n1\t"Heroes\n2\tx\n3\t12"\n4\ty\n',
    "long.csv": "id,v\n1,0.07000000000000001\n2,250.5\n",
    "space.csv": "id,v\n1, \n2,5\n",
    "slashes.jsonl": '{"id":1,"v":"2024/10/01"}\n',
    "plain.csv": 'id,v\n1,"1,200,000"\n',
}


def test_rows_that_are_now_read_otherwise_are_refused(program, project):
    for path, text in FILES.items():
        project.write(path, text)
        for kind in ("append", "scd2"):
            project.model(
                f"{kind}.{path.split('.')[0]}", f"{KINDS[kind]}SELECT id, '#' || v AS x FROM '{path}'"
            )
    project.write("title.csv", "name,,\nann,paid,cash\nbob,due,card\n")
    project.model("append.title", KINDS["append"] + "FROM 'title.csv'")
    program(project, "run")
    project.append("stray.tsv", "5\tz\n")
    project.append("title.csv", "cy,due,cash\n")
    results = project.run()
    assert {name for name, one in results.items() if "hold them twice" not in one.reason} == {
        "append.plain",
        "scd2.plain",
    }
    assert [len(project.rows(name)) for name in sorted(results)] == [2, 1, 1, 2, 2, 1, 2, 1, 1, 2, 2]

    # The upgrade changed no row of this one, and still it has learnt how its file is read.
    project.append("plain.csv", "2,n/a\n")
    project.append("long.csv", "3,1.5\n")
    results = project.run()
    assert "column v is read otherwise" in results["append.plain"].reason
    assert "hold them twice" in results["append.long"].reason  # a delivery does not lift a refusal

    for kind, condition in (("append", "false"), ("append", "true"), ("scd2", "true")):
        query = f"SELECT id, '#' || v AS x FROM 'space.csv' WHERE {condition}"
        project.model(f"{kind}.space", KINDS[kind] + query)
        project.run()
    assert (len(project.rows("append.space")), len(project.rows("scd2.space"))) == (3, 3)
