"""Runs the benchmarks and prints one table."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import changes, commands, files, outputs, peers, python_source, scaling, ticks, tpch
from benchmarks.bench import Bench, Figure

SECTIONS = {
    section.__name__: section
    for section in (
        ticks.idle,
        ticks.small,
        changes.chain,
        changes.csv,
        changes.sensors,
        changes.marts,
        changes.help_desk,
        changes.held_out,
        changes.worst,
        changes.tenfold,
        changes.growth,
        tpch.tpch,
        tpch.tpcds,
        tpch.tpcds10,
        peers.peers,
        peers.plan,
        peers.dlt,
        python_source.waiting,
        files.workbook,
        files.json_lines,
        outputs.push,
        outputs.s3,
        commands.commands,
        scaling.scaling,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)}; all by default"
    )
    parser.add_argument("--rows", type=int, default=10_000_000, help="in the large projects")
    parser.add_argument(
        "--work", type=Path, help="a folder for the data, whose environments later runs use again"
    )
    options = parser.parse_args()
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"no section {unknown.pop()}")
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench((options.work or Path(temporary)).resolve(), options.rows)
        bench.install_ours()
        rows = []
        for name in options.sections or SECTIONS:
            for figure in SECTIONS[name](bench):
                rows.append(_row(figure))
                print(rows[-1], file=sys.stderr)
    print("| Work | Ours | Beside | Result | Target | Met |", "|---|---|---|---|---|---|", *rows, sep="\n")


def _row(figure: Figure) -> str:
    return f"| {' | '.join(figure[:-1])} | { {True: 'yes', False: '**no**', None: ''}[figure.met] } |"


if __name__ == "__main__":
    main()
