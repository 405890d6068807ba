"""Finds the columns in which a batch may spell a held value otherwise, and says how to compare them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ondatra_sched.pipeline.materializations import notations
from ondatra_sched.pipeline.materializations.aligned_batch import AlignedBatch
from ondatra_sched.pipeline.materializations.notations import PLAIN
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.sql.types import FLOATS, MOMENTS, is_decimal, is_number, wider_type
from ondatra_sched.warehouse.schema_evolution import TEXT_TYPES
from ondatra_sched.warehouse.session import Column

_SAMPLED_VALUES = 10_000


@dataclass
class Respellings:
    """`held` and `new` give, for each such column, SQL that is equal for the same value on either side."""

    held: dict[Column, str] = field(default_factory=dict)
    new: dict[Column, str] = field(default_factory=dict)
    changed: list[Column] = field(default_factory=list)  # those that changed with this batch
    doubtful: list[Column] = field(default_factory=list)  # a difference in these proves nothing


def find_respellings(aligned: AlignedBatch, columns: Sequence[Column]) -> Respellings:
    """Look at some of the table's columns, and note in the batch's memory what later batches need."""
    batch, found = aligned.batch, Respellings()
    # Before types were remembered, blanks and NaN were read otherwise. So they may be in an adopted table.
    is_foreign = "types" not in batch.memory
    types, known = batch.memory.setdefault("types", {}), batch.memory.setdefault("notations", {})
    given = {name.lower(): kind for name, kind in batch.source_columns}
    held = {name.lower(): kind for name, kind in (batch.held.columns if batch.held else ())}
    for column in columns:
        name = column.name.lower()
        was, now = types.get(name, held[name]), given[name]
        if was != now and not aligned.has_values(column):
            now = was  # a column of NULLs has only a guess for a type
        types[name] = now
        reread = batch.lineage.reread.get(name)
        if reread and was == now and column.type in TEXT_TYPES:
            was, now = reread.was, reread.now  # the query casts it to text
        text = _as_text(column, may_be_json="JSON" in (was, now, *known.get(name, ())))
        is_requoted = bool(reread and reread.is_requoted)
        text = f"translate({text}, '\"\\', '')" if is_requoted else text
        kind = _compared_as(was, now, column.type)
        if kind and not (kind in TEXT_TYPES and name in known):
            kind = wider_type(kind, *known.get(name, ())[:1]) or kind
            known[name] = [
                kind,
                _notation(aligned, column, kind, was, now, found) or _kept(known, name, kind),
            ]
        if reread and reread.is_flipped:
            found.held[column] = found.new[column] = notations.under_either_convention(text, reread.now)
        elif name in known or ((is_foreign or is_requoted) and column.type in TEXT_TYPES):
            as_kind, notation = known.get(name, ("VARCHAR", PLAIN))
            of_held, of_new = (PLAIN, notation) if now in TEXT_TYPES else (notation, PLAIN)
            found.held[column] = notations.identity(text, as_kind, of_held)
            found.new[column] = notations.identity(text, as_kind, of_new)
        elif column.type == "JSON" and not aligned.key:
            found.held[column] = found.new[column] = f"json_normalize({identifier(column.name)})"
        if column in found.held and (kind or reread or is_foreign):
            found.changed.append(column)
        if name in batch.lineage.doubtful:
            found.doubtful.append(column)
    return found


def _as_text(column: Column, may_be_json: bool = False) -> str:
    """Return SQL for a column's text, with no quotes around a JSON string."""
    name = identifier(column.name)
    if column.type == "JSON":
        return f"(json_normalize({name}) ->> '$')"
    if column.type == "VARCHAR" and may_be_json:
        return f"CASE WHEN {name} LIKE '\"%' AND json_valid({name}) THEN {name} ->> '$' ELSE {name} END"
    return f"CAST({name} AS VARCHAR)"


def _compared_as(was: str, now: str, stored: str) -> str | None:
    """Return the type of the values that two types of a column have in common; None if a cast will do."""
    is_rounded = "DOUBLE" in (was, now) and (is_decimal(was) or is_decimal(now))
    if was == now or not (stored in TEXT_TYPES or is_rounded):
        return None
    if FLOATS & {was, now}:
        return "DOUBLE"
    kind = was if now in TEXT_TYPES else now
    return "VARCHAR" if kind.startswith("ENUM(") else kind


def _kept(known: dict[str, list[str]], name: str, kind: str) -> str:
    notation = known.get(name, ["", PLAIN])[1]
    return notation if notation in notations.notations_of(kind) else PLAIN


def _notation(
    aligned: AlignedBatch, column: Column, kind: str, was: str, now: str, found: Respellings
) -> str:
    """Return the notation in which most of the text spells values that the other side has."""
    if not ((is_number(kind) or kind in MOMENTS) and {was, now} & set(TEXT_TYPES)):
        return PLAIN
    spelled, typed = (aligned.source, aligned.table) if now in TEXT_TYPES else (aligned.table, aligned.source)
    text, options = _as_text(column), notations.notations_of(kind)
    texts = f"SELECT DISTINCT {text} AS v FROM {spelled}"
    sample = f"FROM ({texts}) WHERE regexp_matches(v, '[0-9]') LIMIT {_SAMPLED_VALUES}"
    values, _ = aligned.session.scratch(
        f"SELECT DISTINCT {notations.spelled_value(text, kind, PLAIN)} FROM {typed}"
    )
    scores = {
        notation: aligned.session.rows(
            f"SELECT count(*) FILTER (value IN (FROM {values})), count(value), count(*) "
            f"FROM (SELECT {notations.spelled_value('v', kind, notation)} AS value FROM ({sample}))"
        )[0]
        for notation in options
    }
    best = max(options, key=scores.__getitem__)
    _, read, with_digits = scores[best]
    if kind in MOMENTS and with_digits and not (read or aligned.batch.is_stream):
        found.doubtful.append(column)  # a notation that is not known here, such as a `dateformat`
    return best
