"""Random changes to files give what a full read of them would."""

import os
import random

import pytest

from tests.support import Folder

VALUES = [*"112233", "", "2.5", "1234567890123456.78", "007"]

FORMATS = {
    "csv": lambda rows: "k,v\n" + "".join(f"{k},{v}\n" for k, v in rows),
    "jsonl": lambda rows: "".join(f'{{"k":{k},"v":{v.replace("007", "true") or "null"}}}\n' for k, v in rows),
}


@pytest.mark.parametrize("ending", FORMATS)
@pytest.mark.parametrize("seed", range(int(os.environ.get("FILE_SEEDS", 2))))
def test_an_incremental_read_equals_a_full_read(source, project, tmp_path, ending, seed):
    chance = random.Random(seed)
    sql = chance.choice(["FROM {}", "SELECT v, filename[3] FROM {} WHERE k < 3"]).format(f"'d/*.{ending}'")
    files = {"z": [(0, "1")]}

    def some_rows():
        return [
            (chance.randrange(4), chance.choice(VALUES[: chance.choice([7] * 15 + [8, 9, 10])]))
            for _ in range(3)
        ]

    actions = []
    for step in range(14):
        for _ in range(chance.randint(1, 2)):
            name, other = chance.sample("abcd", 2)
            rows = files.pop(name, [])
            match chance.choice(["grow", "grow", "edit", "remove", "rename"]):
                case "grow":
                    files[name] = rows + some_rows()
                case "edit":
                    files[name] = some_rows()[:1] + rows[1:-1]
                case "rename":
                    files[other] = rows
        fresh = Folder(tmp_path / str(step))
        for old in project.root.glob("d/*"):
            old.unlink()
        for folder in (project, fresh):
            for name, rows in files.items():
                folder.write(f"d/{name}.{ending}", FORMATS[ending](rows))
            folder.model("t", sql)
        actions.append(source.run().action)
        assert fresh.actions() == {"main.t": "rebuild"}
        assert project.query("DESCRIBE t") == fresh.query("DESCRIBE t")
        assert project.rows("t") == fresh.rows("t")
    assert "incremental" in actions
