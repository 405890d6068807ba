"""Sets a query up to run as the user wrote it, with only its sources read our way.

A run writes views and macros out, and resolves names itself. Here DuckDB does all of that, so `verify`
would see a fault in either.
"""

from collections.abc import Callable, Mapping
from itertools import groupby

from ondatra_sched.pipeline.analysis.analyser import Analyser, code_of, without_qualifiers
from ondatra_sched.pipeline.analysis.arguments import bound
from ondatra_sched.pipeline.analysis.scope import Site
from ondatra_sched.pipeline.analysis.splicing import place_of, spliced, without_filename
from ondatra_sched.sources.scan import Scan
from ondatra_sched.sql.quoting import literal
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.config import Config
from ondatra_sched.warehouse.session import Session


class CannotRun(Exception):
    """Our way of reading a source cannot be put into the query. The text is the reason."""


def as_written(
    analyser: Analyser,
    config: Config,
    text: str,
    schema: str,
    relations: Mapping[Scan, str],
    has_filename: Callable[[Scan], bool],
) -> str:
    """Return the query with `relations` for its scans, and put them into the definitions that it uses.

    `schema` is that of the view which it defines, if any. `has_filename` tells which relations have a
    column `filename` that `*` must not show.
    """
    session = analyser.session
    walk = analyser.walk(syntax.parse(session, text).tree, schema)
    scans = {scan._replace(wants_filename=False): scan for scan in relations}

    def swapped(query: str, sites: list[Site]) -> str:
        code = code_of(syntax.tokens(query))
        places, padded = [], []
        for _, group in groupby(sorted(sites, key=_position), _position):
            calls = list(group)
            places.append((place := place_of(code, _ref(calls[0]), calls[0].alias), relation(calls)))
            padded += [place.alias] if any(has_filename(scans[call.scan]) for call in calls) else []
        edits = without_qualifiers(syntax.parse(session, query).tree, code, sites)
        return without_filename(
            session, spliced(syntax.between(query, 0, code[-1].end), places, edits), padded
        )

    def relation(calls: list[Site]) -> str:
        if len({call.scan for call in calls}) == 1:
            return relations[scans[calls[0].scan]]
        return _chosen_by_path(session, [(call, relations[scans[call.scan]]) for call in calls])

    owned: dict[str, list[Site]] = {}
    for site in walk.sites:
        if site.ref and site.scan in scans:
            owned.setdefault("".join(site.scope.within[-1:]), []).append(site)
    query = swapped(text, owned.pop("", []))
    if stored := owned.keys() - config.definitions.keys():
        raise CannotRun(f"it reads files through the {min(stored)}, which another client keeps")
    bodies = {key: swapped(config.definitions[key][0].query, sites) for key, sites in owned.items()}
    config.create(session, walk.info.definitions, bodies)
    return query


def _chosen_by_path(session: Session, calls: list[tuple[Site, str]]) -> str:
    """Return a relation for a reader in a macro that is called with several paths."""
    path = _ref(calls[0][0])["function"]["arguments"][0]["expression"]
    cases: dict[str, str] = {}
    for site, relation in calls:
        given = syntax.expression_sql(session, bound(path, site.scope.arguments))
        if cases.setdefault(session.value(f"SELECT ({given})::VARCHAR"), relation) != relation:
            raise CannotRun("a macro reads one path with several sets of options")
    choices = " ".join(
        f"WHEN {literal(value)} THEN {literal(session.scratch(f'FROM {relation}')[0])}"
        for value, relation in cases.items()
    )
    return f"query_table(CASE ({syntax.expression_sql(session, path)})::VARCHAR {choices} END)"


def _ref(site: Site) -> Tree:
    assert site.ref
    return site.ref


def _position(site: Site) -> int:
    return int(_ref(site)["query_location"])
