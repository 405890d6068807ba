"""Adds and widens a table's columns so that it can take new rows, and never changes a value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ondatra_sched.errors import OndatraError
from ondatra_sched.sql.quoting import identifier, literal
from ondatra_sched.sql.types import FLOATS, INTEGERS, is_decimal, is_number, wider_type
from ondatra_sched.warehouse.session import Column, Session

NO_TYPE = '"NULL"'

TEXT_TYPES = ("JSON", "VARCHAR")

_NESTED = ("list", "map", "struct")
_NO_TEXT = {*_NESTED, "array", "blob"}

_Path = tuple[str, ...]  # to a member of a nested type


class _Guesses(NamedTuple):
    """The members that are text only because they have no values, as in a list that is always empty."""

    held: set[_Path]
    new: set[_Path]


@dataclass
class Fit:
    """The columns of a table that has been made to fit new rows."""

    columns: list[Column]  # of the table, now
    given: list[Column] = field(default_factory=list)  # the table's column for each of the new rows'
    added: list[Column] = field(default_factory=list)
    retyped: list[tuple[str, Column]] = field(default_factory=list)  # each with the type it had


class SchemaEvolution:
    """Alters one table.

    If the rows' types are `inferred` from text, any scalar column may become text. If they are `untyped`,
    as Python's are, any column may become text or JSON, and NaN among other values is a missing value.
    """

    def __init__(
        self, session: Session, table: str, shown: str, untyped: bool, inferred: bool = False
    ) -> None:
        self._session = session
        self._table = table
        self._shown = shown
        self._untyped = untyped
        self._inferred = inferred

    def fit(self, held: Sequence[Column], rows: str, columns: Sequence[Column]) -> Fit:
        """Alter the table, whose columns are `held`, for the relation `rows`. Names match in any case."""
        fit = Fit(list(held))
        places = {column.name.lower(): place for place, column in enumerate(held)}
        for column in columns:
            place = places.get(column.name.lower())
            if place is None:
                fitted = storable(column)
                self._alter(f"ADD COLUMN {identifier(fitted.name)} {fitted.type}")
                fit.columns.append(fitted)
                fit.added.append(fitted)
            else:
                fit.columns[place] = fitted = self._widen(held[place], rows, column)
                if fitted != held[place]:
                    fit.retyped.append((held[place].type, fitted))
            fit.given.append(fitted)
        return fit

    def converted(self, rows: str, columns: Sequence[Column], fit: Fit) -> str:
        """Return the relation `rows` with the table's names and types."""
        values = ", ".join(
            f"{self._convert(column, fitted.type)} AS {identifier(fitted.name)}"
            for column, fitted in zip(columns, fit.given, strict=True)
        )
        return f"(SELECT {values} FROM {rows})"

    def _widen(self, held: Column, rows: str, new: Column) -> Column:
        if held.type == new.type or self._is_blank(rows, new):
            return held
        guesses = _Guesses(self._guessed(self._table, held), self._guessed(rows, new))
        wider = self._wider(held.type, new.type, guesses)
        if (wider != held.type or wider in TEXT_TYPES) and self._is_blank(self._table, held):
            # A column of NULLs has only a guess for a type.
            return self._retype(Column(held.name, storable(new).type), "NULL")
        options = [wider] if wider else []
        if is_number(held.type) and is_number(new.type):
            options += [held.type, new.type]
        session, reasons = self._session, []
        for kind in options:
            lost = changed_value(session, self._table, held, kind) or changed_value(session, rows, new, kind)
            if not lost:
                fitted = Column(held.name, kind)
                return held if fitted == held else self._retype(fitted, self._convert(held, kind))
            reasons.append(f"{kind} would change the value {lost}")
        reason = reasons[0] if reasons else "no type holds both unchanged"
        if new.type == "VARCHAR" and (stray := self._stray(rows, new, held.type)):
            reason = f"{stray[:40]!r} is no {held.type}"
        raise OndatraError(
            f"{self._shown}: column {held.name} holds {held.type} and now gets {new.type}: {reason}.",
            f"Give the new values as {held.type}, or under another column name. Nothing was written.",
        )

    def _wider(self, one: str, other: str, guesses: _Guesses) -> str | None:
        if self._untyped and "BLOB" not in (one, other):
            for kind in TEXT_TYPES:
                if kind in (one, other):
                    return kind
        parse = self._session.connection.sqltype
        if (
            self._inferred
            and "VARCHAR" in (one, other)
            and _NO_TEXT.isdisjoint((parse(one).id, parse(other).id))
            and "JSON" not in (one, other)
        ):
            return "VARCHAR"
        wider = _wider_type(parse(one), parse(other), (), guesses)
        return wider and str(parse(wider))

    def _convert(self, column: Column, kind: str) -> str:
        if column.type == kind:
            return identifier(column.name)
        value = identifier(column.name) if kind in FLOATS else self._present(column)
        return f"to_json({value})" if kind == "JSON" else _cast("CAST", value, column.type, kind)

    def _present(self, column: Column) -> str:
        name = identifier(column.name)
        return f"nullif({name}, 'nan')" if self._untyped and column.type in FLOATS else name

    def _stray(self, relation: str, text: Column, kind: str) -> str | None:
        """Return a value, such as n/a, that keeps a column of text from having a type."""
        value = identifier(text.name)
        found: str | None = self._session.value(
            f"SELECT min({value}) FROM {relation} WHERE TRY_CAST({value} AS {kind}) IS NULL"
        )
        return found

    def _is_blank(self, relation: str, column: Column) -> bool:
        return not self._session.rows(
            f"SELECT 1 FROM {relation} WHERE {self._present(column)} IS NOT NULL LIMIT 1"
        )

    def _guessed(self, relation: str, column: Column) -> set[_Path]:
        kind = self._session.connection.sqltype(column.type)
        members = dict(_text_members(kind, identifier(column.name), ())) if kind.id in _NESTED else {}
        if not members:
            return set()
        tests = ", ".join(f"bool_or({has_value})" for has_value in members.values())
        found = self._session.rows(f"SELECT {tests} FROM {relation}")[0]
        return {path for path, has_value in zip(members, found, strict=True) if not has_value}

    def _retype(self, column: Column, value: str) -> Column:
        self._alter(f"ALTER COLUMN {identifier(column.name)} TYPE {column.type} USING {value}")
        return column

    def _alter(self, action: str) -> None:
        self._session.run(f"ALTER TABLE {self._table} {action}")


def changed_value(session: Session, relation: str, column: Column, kind: str) -> str | None:
    """Return a value of a column that would not come back unchanged from another type."""
    if kind in (column.type, *TEXT_TYPES):
        return None
    value, own = identifier(column.name), storable(column).type
    back = _cast("TRY_CAST", _cast("TRY_CAST", value, own, kind), kind, own)
    found = session.rows(
        f"SELECT CAST({value} AS VARCHAR) FROM {relation} "
        f"WHERE {back} IS DISTINCT FROM CAST({value} AS {own}) LIMIT 1"
    )
    return str(found[0][0]) if found else None


def _cast(cast: str, value: str, old: str, new: str) -> str:
    # DuckDB's direct cast between a double and a long decimal is off in the last digit.
    is_by_text = "DOUBLE" in (old, new) and (is_decimal(old) or is_decimal(new))
    return f"{cast}({value}{'::VARCHAR' * is_by_text} AS {new})"


def storable(column: Column) -> Column:
    """Give a column of bare NULLs a type that a file can store."""
    return Column(column.name, "VARCHAR") if column.type == NO_TYPE else column


def _text_members(kind: Any, value: str, path: _Path) -> Iterator[tuple[_Path, str]]:
    """Yield each member of type VARCHAR, with SQL for whether a row has a value in it."""
    if kind.id == "varchar":
        yield path, f"{value} IS NOT NULL"
    for name, member in kind.children if kind.id in _NESTED else ():
        inner, each = (*path, name.lower()), f"_ondatra_{len(path)}"
        if kind.id == "struct":
            yield from _text_members(member, f"struct_extract({value}, {literal(name)})", inner)
        else:
            values = value if kind.id == "list" else f"map_{name}s({value})"
            for found, test in _text_members(member, each, inner):
                yield found, f"len(list_filter({values}, lambda {each}: {test})) > 0"


def _wider_type(one: Any, other: Any, path: _Path, guesses: _Guesses) -> str | None:
    """Return the type that holds two of DuckDB's type objects, or None."""
    names = str(one), str(other)
    if names[0] == names[1] or NO_TYPE in names:
        return names[names[0] == NO_TYPE]
    if path in guesses.new or path in guesses.held:
        return names[path not in guesses.new]
    if wider := wider_type(*names):
        return wider
    if {one.id, other.id} & {"varchar", "enum"}:
        # Only types with one spelling: the text 1.50 would never match a held 1.5.
        plain = ("varchar", "enum") if path else ("varchar", "enum", "uuid")
        spelt_once = (kind.id in plain or str(kind) in INTEGERS for kind in (one, other))
        return "VARCHAR" if all(spelt_once) else None
    return _wider_nested(one, other, path, guesses) if one.id == other.id and one.id in _NESTED else None


def _wider_nested(one: Any, other: Any, path: _Path, guesses: _Guesses) -> str | None:
    members = {name.lower(): (name, str(kind)) for name, kind in one.children}
    held = {name.lower(): kind for name, kind in one.children}
    for name, kind in other.children:
        wider = _wider_type(held.get(name.lower(), kind), kind, (*path, name.lower()), guesses)
        if wider is None:
            return None
        members[name.lower()] = (members.get(name.lower(), (name,))[0], wider)
    if one.id == "struct":
        return f"STRUCT({', '.join(f'{identifier(name)} {kind}' for name, kind in members.values())})"
    inner = ", ".join(kind for _, kind in members.values())
    return f"{inner}[]" if one.id == "list" else f"MAP({inner})"
