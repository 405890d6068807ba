"""A TOML table whose values are checked as they are taken, with the line of each mistake."""

import re
import tomllib
from functools import cached_property
from typing import Any, TypeVar

from ondatra_sched.errors import OndatraError, nearest_hint

Kind = TypeVar("Kind")
Keys = tuple[str, ...]

_STRING_OR_COMMENT = r"""(?s)\"\"\"(?:\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#[^\n]*"""
_KEY = r"""[\w-]+|"[^"]*"|'[^']*'"""
_DOTTED = rf"(?:{_KEY})(?:\s*\.\s*(?:{_KEY}))*"
_HEADER_OR_KEY = rf"\s*(?:\[\[?\s*(?P<header>{_DOTTED})\s*\]\]?\s*$|(?P<key>{_DOTTED})\s*=)"


class Document:
    def __init__(self, text: str, shown: str) -> None:
        self.text = text
        self.text_lines = text.split("\n")
        self.shown = shown

    def parse(self) -> "Table":
        try:
            return Table(self, (), tomllib.loads(self.text))
        except tomllib.TOMLDecodeError as error:
            reason, _, place = str(error).rpartition(" (at ")
            number = re.match(r"line (\d+)", place)
            line = number[1] if number else self.text.rstrip().count("\n") + 1
            raise OndatraError(
                f"{self.shown}:{line}: this is not valid TOML: {reason}.",
                "Write key = \"value\", in straight quotes; a path with backslashes goes in 'single quotes'.",
            ) from None
        except (RecursionError, ValueError):
            raise OndatraError(
                f"{self.shown} has a value that is too deep or too long.", "Write it as a string."
            ) from None

    def section(self, name: str) -> "Document":
        """One table's lines alone, which may parse where the whole does not."""
        found = re.search(rf"(?ms)^[ \t]*\[{name}\].*?(?=^[ \t]*\[|\Z)", self.text)
        return Document(found[0] if found else "", self.shown)

    @cached_property
    def lines(self) -> dict[Keys, int]:
        """Where each table and key first appears, which tomllib does not tell."""
        found: dict[Keys, int] = {}
        table: Keys = ()
        for number, line in enumerate(re.sub(_STRING_OR_COMMENT, _hollow, self.text).split("\n"), 1):
            if start := re.match(_HEADER_OR_KEY, line):
                keys = tuple(key.strip("\"'") for key in re.findall(_KEY, start["header"] or start["key"]))
                if start["header"]:
                    table = keys
                else:
                    keys = table + keys
                for length in range(len(keys)):
                    found.setdefault(keys[: length + 1], number)
        return found


def _hollow(found: re.Match[str]) -> str:
    """Drops text that could pass for a key, and keeps the lines."""
    return "\n" * found[0].count("\n") if found[0].startswith(("#", '"""', "'''")) else found[0]


class Table:
    def __init__(self, document: Document, keys: Keys, values: dict[str, Any]) -> None:
        self.document = document
        self.keys = keys
        self.values = values

    def line(self, *keys: str) -> int:
        """A key of an inline table has the line of that table."""
        path = self.keys + keys
        while path and path not in self.document.lines:
            path = path[:-1]
        return self.document.lines.get(path, 1)

    def value_line(self, key: str) -> int:
        """TOML drops a newline that directly follows the opening quotes of a long string."""
        line = self.line(key)
        text = self.document.text_lines[line - 1]
        return line + text.endswith(('"""', "'''")) * (text.count(text[-3:]) == 1)

    def mistake(self, key: str, reason: str, hint: str) -> OndatraError:
        name = ".".join(filter(None, (*self.keys, key)))
        return OndatraError(f"{self.document.shown}:{self.line(key)}: {name} {reason}.", hint)

    def allow(self, *known: str) -> None:
        for key in self.values:
            if key not in known:
                raise self.mistake(key, "is not a known key", nearest_hint(key, list(known), "keys here"))

    def take(self, key: str, kind: type[Kind], default: Kind, example: str) -> Kind:
        """The value is not shown in the error, since it may be a secret."""
        value = self.values.get(key, default)
        if type(value) is not kind:
            raise self.mistake(key, f"must be {_KINDS[kind]}", f"For example: {example}")
        return value

    def text(self, key: str, example: str) -> str:
        value = self.take(key, str, "", f'{key} = "{example}"')
        if key in self.values and (not value.strip() or "\0" in value):
            reason = "holds a NUL character" if value.strip() else "is empty"
            raise self.mistake(key, reason, f'For example: {key} = "{example}"')
        return value

    def table(self, key: str) -> "Table":
        keys = (*self.keys, key)
        return Table(self.document, keys, self.take(key, dict, {}, f"[{'.'.join(keys)}]"))


_KINDS: dict[type, str] = {
    str: "text in quotes",
    int: "a whole number",
    bool: "true or false",
    list: "a list",
    dict: "a table",
}
