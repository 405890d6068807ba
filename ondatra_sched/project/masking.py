"""Keeps the values of `${NAME}` out of the warehouse, which is copied and shared more freely than `.env`.

A short value can be guessed from a plain digest, even a salted one. So these digests have a key, which lies
in `.ondatra/key`. Without that file, the models that use such a value are built again once.
"""

import json
import os
import re
from contextlib import suppress
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

from ondatra_sched.digest import digest
from ondatra_sched.project.atomic import write_atomically
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.redaction import is_secret_name, spellings

if TYPE_CHECKING:
    from ondatra_sched.project.environment import Environment

_KEY_BYTES = 32
_SHORTEST_VALUE = 4  # a shorter one occurs by chance in texts that do not use it
_MASK = re.compile(r"\$\{(\w+):([0-9a-f]{24})\}")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')


class Masker:
    """It knows the values that `environment` has filled in so far, so use it after `config/` is applied."""

    def __init__(self, layout: Layout, environment: "Environment") -> None:
        self._layout = layout
        self._environment = environment

    def digest(self, *values: object) -> str:
        """Return `digest(*values)`, keyed if they hold a value that was filled in."""
        text = ascii(values)
        is_private = any(ascii(spelling)[1:-1] in text or spelling in text for spelling in self._names())
        return self.keyed(text) if is_private else digest(*values)

    def mask(self, data: Any) -> Any:
        """Return JSON data with a mark in place of each secret that was filled in, in its keys too."""
        secrets = self._environment.secrets
        names = {
            json.dumps(spelling)[1:-1]: name
            for spelling, name in self._names().items()
            if secrets.are_in(spelling)
        }
        if not names or not any(map((text := json.dumps(data)).__contains__, names)):
            return data
        # An escape is passed over whole, so that no match begins within one.
        pattern = re.compile(
            "|".join([*map(re.escape, sorted(names, key=len, reverse=True)), r"\\u....|\\."])
        )
        marks = {spelling: f"${{{name}:{self.keyed(spelling)}}}" for spelling, name in names.items()}

        def mask_string(string: re.Match[str]) -> str:
            return '"' + pattern.sub(lambda found: marks.get(found[0], found[0]), string[0][1:-1]) + '"'

        return json.loads(_JSON_STRING.sub(mask_string, text))

    def unmask(self, data: Any) -> Any:
        """Undo `mask`. Return None if a variable has changed since, or the key is lost."""
        text = json.dumps(data)
        marks = set(_MASK.findall(text))
        for name, tag in marks:
            written = (
                json.dumps(spelling)[1:-1] for spelling in spellings(self._environment.get(name) or "")
            )
            spelling = next((spelling for spelling in written if self.keyed(spelling) == tag), None)
            if spelling is None:
                return None
            text = text.replace(f"${{{name}:{tag}}}", spelling)
        return json.loads(text) if marks else data

    def _names(self) -> dict[str, str]:
        """Return the name behind each spelling of each value that was filled in."""
        values = ((name, self._environment.get(name)) for name in sorted(self._environment.used))
        return {
            spelling: name
            for name, value in values
            if value and (len(value) >= _SHORTEST_VALUE or is_secret_name(name))
            for spelling in spellings(value)
        }

    def keyed(self, text: str) -> str:
        """Return a digest from which the text cannot be guessed without the key."""
        return blake2b(text.encode(), digest_size=12, key=self._key).hexdigest()

    @cached_property
    def _key(self) -> bytes:
        path = self._layout.state_file("key")
        with suppress(OSError), open(path, "rb") as file:
            if len(key := file.read()) == _KEY_BYTES:
                return key
        key = os.urandom(_KEY_BYTES)
        with suppress(OSError):  # a key that is not kept only costs a rebuild
            self._layout.make_state_dir()
            write_atomically(path, key, private=True)
        return key
