"""`${NAME}`: from the environment, then `.env`."""

import os
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.text import read_text

PLACEHOLDER = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)

_ENTRY = re.compile(
    r"""[^\S\n]*(?:
        (?:export[ \t]+)?(?P<name>[A-Za-z_][\w.-]*)[^\S\n]*=[^\S\n]*
        (?:'(?P<single>[^']*)' | "(?P<double>(?:\\.|[^"\\])*)" | (?P<bare>(?!['"\s])[^\n]*?)?)
    )?[^\S\n]*(?:(?<![^\s'"])\#[^\n]*)?(?:\n|\Z)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"n": "\n", '"': '"', "\\": "\\"}
_SECRET_NAME = re.compile(r"PASS|PWD|SECRET|TOKEN|KEY|CREDENTIAL|AUTH|DSN|URL|URI|HOOK", re.IGNORECASE)
_URL_SO_FAR = re.compile(r"[A-Za-z][\w+.-]*://\S*$")
_PASSWORD_IN_URL = re.compile(r"://[^:/@\s]*:([^/\s]+)@")
# Shorter values would blank out line numbers and ordinary words.
_SHORTEST_SECRET = 4


class Environment:
    """A project's variables. It remembers what was asked of it, to keep the values out of messages."""

    def __init__(self, layout: Layout, shell: Mapping[str, str] = os.environ, *, strict: bool = True) -> None:
        """Unless `strict`, what can be read of a broken `.env` will do: enough to send an alert about it."""
        self.from_file: dict[str, str] = {}
        self.shell = shell
        self.used: set[str] = set()
        self._hidden: set[str] = set()
        try:
            if os.path.isfile(layout.env_file):
                self.from_file = parse_dotenv(read_text(layout.env_file, ".env"), strict=strict)
        except OndatraError:
            if strict:
                raise

    def get(self, name: str) -> str | None:
        return self.shell.get(name, self.from_file.get(name))

    def expand(self, text: str, where: str, escape: Callable[[str], str] = str) -> str:
        """Fills in one string. A value within a URL is percent-encoded; then `escape` is applied."""

        def fill(found: re.Match[str]) -> str:
            value = self.get(found[1])
            if value is None:
                raise OndatraError(
                    f"{where}: ${{{found[1]}}} is not set.", f"Add a line {found[1]}=... to .env."
                )
            self.used.add(found[1])
            in_url = _URL_SO_FAR.search(text, 0, found.start())
            return escape(quote(value, safe="") if in_url else value)

        return PLACEHOLDER.sub(fill, text)

    def hide(self, secret: str) -> None:
        """For a secret that was written out, and so has no name."""
        if len(secret) >= _SHORTEST_SECRET:
            self._hidden.add(secret)

    def redact(self, text: str) -> str:
        """`text` with `${NAME}` in place of each value that may be a secret."""
        names = self.used | set(self.from_file) | set(filter(_SECRET_NAME.search, self.shell))
        spellings = dict.fromkeys(self._hidden, "***")
        for name in names - {"PWD", "OLDPWD"}:
            shortest = _SHORTEST_SECRET if _SECRET_NAME.search(name) else 2 * _SHORTEST_SECRET
            for value in (self.shell.get(name, ""), self.from_file.get(name, "")):
                if len(value) >= shortest:
                    spellings.update(dict.fromkeys(_spellings(value), f"${{{name}}}"))
        if not spellings:
            return text
        pattern = "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))
        return re.sub(pattern, lambda found: spellings[found[0]], text)


@lru_cache(256)
def _spellings(value: str) -> frozenset[str]:
    """With the parts that give it away: output is redacted line by line, and a URL's password shows alone."""
    from json import dumps

    parts = {
        value,
        *(line.strip() for line in value.split("\n") if len(line.strip()) >= 2 * _SHORTEST_SECRET),
    }
    if (login := _PASSWORD_IN_URL.search(value)) and len(login[1]) >= _SHORTEST_SECRET:
        parts |= {login[1], unquote(login[1])}
    return frozenset(
        spelling
        for part in parts
        for spelling in (
            part,
            part.replace("'", "''"),
            repr(part)[1:-1],
            dumps(part)[1:-1],
            *(encode(part, safe="", errors="replace") for encode in (quote, quote_plus)),
        )
    )


def parse_dotenv(text: str, *, strict: bool = True) -> dict[str, str]:
    values = {}
    position = 0
    while position < len(text):
        entry = _ENTRY.match(text, position)
        if not entry and not strict:
            position = text.find("\n", position) + 1 or len(text)
            continue
        if not entry:
            line = text.count("\n", 0, position) + 1
            # The line itself may hold a secret, so it is not shown.
            raise OndatraError(f".env:{line}: this line is not NAME=value.", "Mend it, or close its quote.")
        if entry["double"] is not None:
            values[entry["name"]] = re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[0]), entry["double"])
        elif entry["name"]:
            values[entry["name"]] = entry["single"] or entry["bare"] or ""
        position = entry.end()
    return values
