"""Generated clean files have the names, types and rows that plain DuckDB gives them."""

import csv
import io
import json
import os
import random
from datetime import datetime, timedelta

import pytest

WORDS = [
    "Ann",
    "Zoë Li",
    "a,b",
    "x;y",
    'say "hi"',
    "two\nlines",
    "#1 fan",
    "it's",
    "n|a",
    "Total war",
    "诽埂",
]
NAMES = ["id", "Name", "unit price", "größe", "Q1 2024", "order", "a.b", "n%", "#"]


def moment(chance):
    return datetime(1990, 1, 1) + timedelta(seconds=chance.randrange(10**9))


MAKERS = [
    lambda chance: chance.randrange(-(10 ** chance.randint(1, 18)), 10 ** chance.randint(1, 18)),
    lambda chance: chance.randrange(100),
    lambda chance: round(chance.uniform(-1e4, 1e4), 2),
    lambda chance: chance.random() * 10 ** chance.randint(-8, 8),
    lambda chance: chance.random() < 0.5,
    lambda chance: str(moment(chance).date()),
    lambda chance: str(moment(chance)),
    lambda chance: str(moment(chance).time()),
    lambda chance: f"00{chance.randrange(100, 999)}",
    lambda chance: chance.choice(WORDS),
    lambda chance: chance.choice(WORDS[:2]),
]


def as_csv(chance, names, rows):
    text = io.StringIO()
    dialect = {"delimiter": chance.choice(",,;\t|"), "lineterminator": chance.choice(["\n", "\r\n"])}
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, quoting=quoting, **dialect).writerows([names, *rows])
    return text.getvalue()


def as_json(chance, names, rows):
    records = [dict(zip(names, row, strict=True)) for row in rows]
    if chance.random() < 0.5:
        return json.dumps(records, indent=chance.choice([None, 2]))
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


@pytest.mark.parametrize(("ending", "write"), [("csv", as_csv), ("json", as_json)])
@pytest.mark.parametrize("seed", range(int(os.environ.get("FILE_SEEDS", 2))))
def test_a_clean_file_is_read_as_duckdb_reads_it(project, ending, write, seed):
    chance, paths = random.Random(seed), {}
    for n in range(15):
        names = chance.sample(NAMES, chance.randint(2, 6))
        makers = [chance.choice(MAKERS) for _ in names]
        rows = [
            [None if at and row and chance.random() < 0.1 else make(chance) for at, make in enumerate(makers)]
            for row in range(chance.choice([2, 5, 60]))
        ]
        paths[f"t{n}"] = project.write(f"{n}.{ending}", write(chance, names, rows))
        project.model(f"t{n}", f"FROM '{n}.{ending}'")
    results = project.run()
    for table, path in paths.items():
        assert results[f"main.{table}"].action == "rebuild", results[f"main.{table}"].reason
        # In JSON, DuckDB takes a column with both signs for HUGEINT, however small its numbers.
        columns = "SELECT column_name, replace(column_type, 'HUGEINT', 'BIGINT') FROM (DESCRIBE FROM {})"
        for query in (columns, "FROM {}"):
            assert project.query(query.format(table)) == project.query(query.format(f"'{path}'")), path
