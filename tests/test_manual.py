"""The manual is true: its examples run, its links lead somewhere, and its reference is `--help`.

On each page, in order: a block that begins with `-- file: NAME` or `# file: NAME` is written there, a `toml`
block is the settings, a `console` block must print what it shows, and `sh` and `python` blocks must succeed.
"""

import os
import re
import subprocess
import sys

import pytest

from tests import reference
from tests.support import PROGRAM, REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]
# These are run where there is a scheduler, or a clone, for them: in tests/schedule, and by CI itself.
ELSEWHERE = re.compile(r"ondatrasql schedule(?!.*--dry-run)|venv|pipx?\b|-m benchmarks")
USES_THE_STARTER = {"monitor.md", "jobs.md", "python-api.md"}


def steady(output):
    return [" ".join(re.sub(r"done in \S+", "done", line).split()) for line in output.strip().splitlines()]


def shell(project, command):
    path = os.pathsep.join([os.path.dirname(PROGRAM), "/usr/bin", "/bin"])
    as_a_user = os.environ | {"PATH": path, "ONDATRA_INCREMENTAL": ""}
    done = subprocess.run(
        command, shell=True, cwd=project.root, env=as_a_user, capture_output=True, text=True
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def follow(project, language, text):
    """Returns whether there was anything to try."""
    if named := re.match(r"(?:--|#) file: (\S+)\n", text):
        project.write(named[1], text[named.end() :] if language == "csv" else text)
    elif language == "toml":
        project.write("ondatra.toml", text)
        shell(project, "ondatrasql run --dry-run")
    elif language == "python" and "def fetch" not in text:  # tests/python_sources serves the source its API
        subprocess.run([sys.executable, "-c", text], cwd=project.root, check=True)
    elif language == "sh":
        for line in text.splitlines():
            if line.startswith("ondatrasql") and not ELSEWHERE.search(line):
                shell(project, line)
    elif language == "console":
        for step in text.split("$ ")[1:]:
            command, _, shown = step.partition("\n")
            assert steady(shell(project, command)) == steady(shown), command
    else:
        return False
    return True


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(project, page):
    if page.name in USES_THE_STARTER:
        shell(project, "ondatrasql init && ondatrasql run")
    if page.name == "README.md":
        for path in (*(REPOSITORY / "models").rglob("*.sql"), *(REPOSITORY / "data").iterdir()):
            project.write(path.relative_to(REPOSITORY), path.read_bytes())
    shown = page.read_text().rpartition("## Try it")[2]  # test_example.py gives the README's opening a server
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", shown, re.DOTALL | re.MULTILINE):
        assert follow(project, language, text) or language != "sql", f"an example that is not run: {text}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text()):
        assert (page.parent / target).exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^.*bin/pytest.*$", PAGES[0].read_text(), re.MULTILINE)
    assert command in (REPOSITORY / ".ci/run").read_text()


def test_the_reference_is_what_help_shows():
    assert reference.PAGE.read_text() == reference.page(), "run: python -m tests.reference"


def test_every_command_has_an_example_and_every_option_help():
    for words, command in reference.commands():
        assert "Example: ondatrasql" in command.help, words
        assert all(parameter.help for parameter in command.params), words


@pytest.mark.parametrize(
    ("typed", "offered"), [("sch", "schedule"), ("schedule sus", "suspend"), ("run --dry", "--dry-run")]
)
def test_the_shell_completes_words(project, typed, offered):
    asked = {"COMP_WORDS": f"ondatrasql {typed}", "COMP_CWORD": str(len(typed.split()))}
    assert project.cli(env={"_ONDATRASQL_COMPLETE": "complete_bash", **asked}).stdout.split() == [offered]
