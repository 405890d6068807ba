"""Fills in `${NAME}` from the environment, and then from `.env`."""

import io
import os
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from urllib.parse import quote

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.layout import Layout
from ondatra_sched.project.masking import Masker
from ondatra_sched.project.secrets import secrets_of
from ondatra_sched.project.text import read_text

PLACEHOLDER = re.compile(r"\$\{([A-Za-z_]\w*)\}", re.ASCII)

_URL_SO_FAR = re.compile(r"[A-Za-z][\w+.-]*://\S*$")


class Environment:
    """A project's variables. Each value that it reads is added to the project's `secrets`."""

    def __init__(self, layout: Layout, shell: Mapping[str, str] = os.environ, *, strict: bool = True) -> None:
        """Unless `strict`, what can be read of a broken `.env` will do: enough to send an alert about it."""
        self.from_file: dict[str, str] = {}
        self.shell = shell
        self.used: set[str] = set()
        try:
            if os.path.isfile(layout.env_file):
                self.from_file = parse_dotenv(read_text(layout.env_file, ".env"), strict=strict)
        except OndatraError:
            if strict:
                raise
        self.secrets = secrets_of(layout)
        self.secrets.learn(self.from_file, shell)
        self._layout = layout

    @cached_property
    def masker(self) -> Masker:
        """Return what keeps the values that were filled in out of the warehouse."""
        return Masker(self._layout, self)

    def get(self, name: str) -> str | None:
        return self.shell.get(name, self.from_file.get(name))

    def path(self, name: str) -> str:
        """Return the path that a variable names, if any. It starts at the root, wherever a timer runs."""
        value = self.get(name)
        return os.path.join(self._layout.root, value) if value else ""

    def variables(self) -> dict[str, str]:
        """Return the environment for a program that the project starts."""
        return {**self.from_file, **self.shell}

    def expand(self, text: str, where: str, escape: Callable[[str], str] = str) -> str:
        """Fill in one string. A value within a URL is percent-encoded; then `escape` is applied."""

        def fill(found: re.Match[str]) -> str:
            value = self.get(found[1])
            if value is None:
                raise OndatraError(
                    f"{where}: ${{{found[1]}}} is not set.", f"Add a line {found[1]}=... to .env."
                )
            self.used.add(found[1])
            self.secrets.add(found[1], value)
            in_url = _URL_SO_FAR.search(text, 0, found.start())
            return escape(quote(value, safe="") if in_url else value)

        return PLACEHOLDER.sub(fill, text)

    def hide(self, secret: str) -> None:
        """Add a secret that was written out, and so has no name."""
        self.secrets.add("", secret)


def parse_dotenv(text: str, *, strict: bool = True) -> dict[str, str]:
    r"""Return the variables of a `.env`. Its only escapes are \n, \" and \\, within double quotes."""
    from dotenv.parser import parse_stream

    # python-dotenv would also decode "C:\temp" and 'a\\b', so it sees a NUL for each such backslash.
    hidden = re.sub(r'\\\\|\\(?!")', lambda found: "\0" * len(found[0]), text)
    values = {}
    for name, value, (source, first_line), is_wrong in parse_stream(io.StringIO(hidden)):
        if name and value is not None:
            if source.partition("=")[2].lstrip().startswith('"'):
                value = re.sub("\0[\0n]", lambda found: found[0][1].replace("n", "\n"), value)
            values[name] = value.replace("\0", "\\")
        elif strict and (name or is_wrong):
            line = first_line + source.count("\n", 0, len(source) - len(source.lstrip()))
            # The line itself may hold a secret, so it is not shown.
            raise OndatraError(f".env:{line}: this line is not NAME=value.", "Mend it, or close its quote.")
    return values
