"""Decides which files have a header, by the query, the last build and the other files of the glob."""

import json
import re

from ondatra_sched.errors import OndatraError
from ondatra_sched.sources.formats.csv.layout import Layout
from ondatra_sched.sources.formats.csv.table import is_value
from ondatra_sched.sources.formats.reader import Reader
from ondatra_sched.warehouse.syntax import code_tokens, unquoted

_is_numbered = re.compile(r"column(\d+)").fullmatch


def with_headers(reader: Reader) -> dict[str, Layout]:
    """Return the layout for each file schema, with no doubt left in it."""
    options, hints = reader.options, reader.hints
    paths = {file.schema: file.path for file in reader.files if file.schema != "null"}
    layouts = {schema: Layout(*json.loads(schema)) for schema in paths}
    if not layouts and not ("columns" in options or hints.may_be_empty):
        raise OndatraError(f"{reader.files[0].path} is empty: it has not even a header.", "Export it again.")
    given = [*options.get("names", ()), *options.get("columns", ())]
    headers = {schema: layout.has_header for schema, layout in layouts.items()}
    unsure = [one for one in layouts if "header" not in options and any(map(is_value, layouts[one].names))]
    words = [unquoted(one.text) for one in code_tokens(hints.query) if unsure and "const" not in one.kind]
    earlier = [one.name for one in hints.earlier] or ["column0"] * hints.had_no_header
    if not all(map(_is_numbered, earlier)):  # it had a header, with some names missing
        earlier = [name for name in earlier if not _is_numbered(name)]
    for names in (earlier, [*words, *given, *options.get("types", ())]):
        known = {str(name).lower() for name in names}
        headers |= {one: found for one in unsure if (found := _by_names(layouts[one], known)) is not None}
    sure = {has_header: paths[schema] for schema, has_header in headers.items() if has_header is not None}
    if len(sure) > 1 and not given:
        raise OndatraError(
            f"{sure[False]}, line 1: this does not look like a header, and {sure[True]} has one.",
            f"Add the header, or give {options.function} header = true if it is one.",
        )
    for schema, layout in layouts.items():
        if headers[schema] is None and not (sure or given):
            raise OndatraError(
                f"{paths[schema]}, line {layout.skip + 1}: {', '.join(layout.names)[:60]!r} may be a header.",
                f"Give {options.function} header = true if it is one, or header = false if it is a row.",
            )
        has_header = headers[schema] if headers[schema] is not None else True in sure and not given
        cells = tuple(name if has_header else "" for name in layout.names)
        layouts[schema] = layout._replace(has_header=has_header, names=cells)
    return layouts


def _by_names(layout: Layout, known: set[str]) -> bool | None:
    numbered = {int(found[1]) for name in known if (found := _is_numbered(name))}
    if any(name and at in numbered for at, name in enumerate(layout.names)):
        return bool(layout.has_header and layout.has_values)
    are_known = [name.lower() in known for name in layout.names if name]
    return True if all(are_known) or (any(are_known) and layout.has_header is None) else None
