"""Fills the templates. Only this imports jinja2."""

from functools import cache
from importlib.resources import files

from jinja2 import Environment, StrictUndefined, Template


def render(name: str, /, **values: object) -> str:
    """Fill a template. Values are escaped here for XML, and by the caller for other formats."""
    return _template(name).render(values)


@cache
def _template(name: str) -> Template:
    environment = Environment(
        autoescape=name.endswith((".xml", ".plist")),
        keep_trailing_newline=True,
        trim_blocks=True,
        undefined=StrictUndefined,
    )
    return environment.from_string((files("ondatra_sched.templates") / f"{name}.j2").read_text("utf-8"))
