"""Finds secrets in text: whole, in another spelling, or cut short."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from json import dumps
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote

from ondatra_sched.project.layout import Layout

_SECRET_NAME = re.compile(r"PASS|PWD|SECRET|TOKEN|KEY|CREDENTIAL|AUTH|DSN|URL|URI|HOOK", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^:/@\s]*:([^/\s]+)@")
# Shorter values would blank out line numbers and ordinary words.
_SHORTEST_SECRET = 4
_SHORTEST_OTHER = 8
_SHORTEST_FRAGMENT = 12
_LONG_WORD = re.compile(rf"\S{{{_SHORTEST_FRAGMENT},}}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_OUR_WORDS = "incremental interrupted inactive suspended pipeline scheduled different warehouse.duckdb"


class _Secret(NamedTuple):
    shown: str
    is_certain: bool  # by its name; otherwise it is only a long value from `.env`


_Span = tuple[int, int, _Secret]


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and name not in ("PWD", "OLDPWD")


class Redactor:
    """`values` are pairs of a name, which may be empty, and a value."""

    def __init__(self, layout: Layout, values: Iterable[tuple[str, str]], columns: Collection[str]) -> None:
        self._layout = layout
        self._columns = columns
        self._whole: dict[str, _Secret] = {}
        self._fragments: dict[str, _Secret] = {}
        for name, value in sorted(values, key=lambda pair: (bool(pair[0]), is_secret_name(pair[0]), pair)):
            secret = _Secret(f"${{{name}}}" if name else "***", not name or is_secret_name(name))
            shortest = _SHORTEST_SECRET if secret.is_certain else _SHORTEST_OTHER
            if len(value) >= shortest and (secret.is_certain or not _DATE.fullmatch(value)):
                self._whole.update(dict.fromkeys(_telling_parts(value), secret))
            if (login := _PASSWORD_IN_URL.search(value)) and len(login[1]) >= _SHORTEST_SECRET:
                self._whole.update(dict.fromkeys(spellings(unquote(login[1])), _Secret(secret.shown, True)))
            if secret.is_certain:
                self._fragments.update(dict.fromkeys(_fragments(value), secret))

    def redact(self, text: str) -> str:
        pieces, done = [], 0
        for start, end, secret in sorted(self._spans(text), key=lambda span: (span[0], -span[1])):
            if end > done and not self._is_own_name(text, start, end, secret):
                if start >= done:
                    pieces += [text[done:start], secret.shown]
                done = end
        return "".join([*pieces, text[done:]])

    def _spans(self, text: str) -> Iterator[_Span]:
        is_cut = "..." in text or "…" in text
        for spelling, secret in self._whole.items():
            for start in _places(spelling, text):
                yield start, start + len(spelling), secret
            if is_cut:
                yield from _cut_spans(text, spelling, secret)
        for word in _LONG_WORD.finditer(text) if self._fragments else ():
            for start in range(word.start(), word.end() - _SHORTEST_FRAGMENT + 1):
                if found := self._fragments.get(text[start : start + _SHORTEST_FRAGMENT]):
                    yield start, start + _SHORTEST_FRAGMENT, found

    def _is_own_name(self, text: str, start: int, end: int, secret: _Secret) -> bool:
        """Tell whether the match is something that the project's files show anyway."""
        found = text[start:end]
        names = [name for name in (secret.shown, *self._file_names, *self._columns) if found in name]
        if not secret.is_certain:
            return bool(names) or found in self._code
        # To blank out a password within the name of a model would give it away.
        return any(
            name != found and text.startswith(name, start - offset)
            for name in names
            for offset in _places(found, name)
            if offset <= start
        )

    @cached_property
    def _files(self) -> list[Path]:
        return [
            Path(folder, name)
            for top in ("models", "config")
            for folder, _, names in os.walk(os.path.join(self._layout.root, top))
            for name in names
            if name.endswith((".sql", ".py"))
        ]

    @cached_property
    def _file_names(self) -> list[str]:
        paths = [path.relative_to(self._layout.root) for path in self._files]
        models = [".".join(("main", *path.parts[1:-1], path.stem)[-2:]) for path in paths]
        return [*(path.as_posix() for path in paths), *models]

    @cached_property
    def _code(self) -> str:
        texts = [_OUR_WORDS, self._layout.root]
        for path in (*self._files, Path(self._layout.settings_file)):
            with suppress(OSError):
                texts.append(path.read_text("utf-8", "replace"))
        return "\0".join(texts)


@lru_cache(256)
def spellings(value: str) -> frozenset[str]:
    """Return the value as it is, and as SQL, Python, JSON and a URL write it."""
    in_url = (encode(value, safe="", errors="replace") for encode in (quote, quote_plus))
    return frozenset((value, value.replace("'", "''"), repr(value)[1:-1], dumps(value)[1:-1], *in_url))


def _telling_parts(value: str) -> set[str]:
    """Each line counts alone, since output is redacted line by line."""
    lines = (line.strip() for line in value.split("\n") if len(line.strip()) >= _SHORTEST_OTHER)
    return {spelling for part in (value, *lines) for spelling in spellings(part)}


def _fragments(value: str) -> Iterator[str]:
    """Yield the stretches that give a secret away. A URL's host and a path's folders do not."""
    if os.path.isabs(value) and os.path.exists(value):
        return
    if "://" in value:
        value = re.sub(r"^\S*?://(?:[^:/@]*:([^/]*)@)?[^/?]*|[/?&=]", r" \1 ", value)
        value = " ".join(word for word in value.split() if not re.fullmatch("[a-z_-]+", word))
    for word in _LONG_WORD.findall(value):
        for start in range(len(word) - _SHORTEST_FRAGMENT + 1):
            yield word[start : start + _SHORTEST_FRAGMENT]


def _cut_spans(text: str, spelling: str, secret: _Secret) -> Iterator[_Span]:
    """Yield each start of the secret that an ellipsis follows, and each end that follows one."""
    least = _SHORTEST_SECRET if secret.is_certain else _SHORTEST_OTHER
    for start in _places(spelling[:least], text):
        end = start + _shared(spelling, text[start : start + len(spelling)])
        if text.startswith(("...", "…"), end - text.endswith(".", 0, end)):
            yield start, end, secret
    for place in _places(spelling[-least:], text):
        end = place + least
        start = end - _shared(spelling[::-1], text[max(end - len(spelling), 0) : end][::-1])
        if text.endswith(("...", "…"), 0, start + text.startswith(".", start)):
            yield start, end, secret


def _shared(one: str, other: str) -> int:
    """Return the number of characters with which both begin."""
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 (these are not paths)


def _places(part: str, text: str) -> Iterator[int]:
    place = text.find(part)
    while place >= 0:
        yield place
        place = text.find(part, place + 1)
