"""Turns the text of a query into its `QueryInfo`."""

from functools import cache, partial

from ondatra_sched.digest import digest
from ondatra_sched.pipeline.analysis import traits
from ondatra_sched.pipeline.analysis.arguments import bound
from ondatra_sched.pipeline.analysis.columns import table_read
from ondatra_sched.pipeline.analysis.functions import CONNECTION, Functions
from ondatra_sched.pipeline.analysis.order import Order, is_sorted
from ondatra_sched.pipeline.analysis.query_info import FileRead, QueryInfo
from ondatra_sched.pipeline.analysis.result_order import result_order
from ondatra_sched.pipeline.analysis.scope import Inlining, Scope, Site
from ondatra_sched.pipeline.analysis.splicing import place_of, spliced
from ondatra_sched.pipeline.analysis.surroundings import Surroundings
from ondatra_sched.pipeline.analysis.walk import Walk
from ondatra_sched.sql.quoting import identifier
from ondatra_sched.sql.trees import Tree, nodes
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.session import Session
from ondatra_sched.warehouse.syntax import SqlSyntaxError, Token

_DEEPEST_INLINING = 200


class Analyser:
    def __init__(self, session: Session, surroundings: Surroundings) -> None:
        self.session = session
        self.surroundings = surroundings
        self._functions = Functions(session)
        self._parse_body = cache(partial(syntax.parse, session))

    def walk(self, tree: Tree, schema: str = "") -> Walk:
        walk = Walk(self.session, self.surroundings, self._functions, self._parse_body)
        walk.visit(tree, Scope({}, schema.lower()))
        return walk

    def analyse(self, sql: str, schema: str = "", depth: int = 0) -> QueryInfo:
        """Find what a query depends on. `schema` is that of the view which it defines, if any."""
        found = syntax.tokens(sql)
        code = code_of(found)
        tree, tree_hash, _ = syntax.parse(self.session, sql)
        walk = self.walk(tree, schema)
        info = walk.info
        if walk.inlinings and depth < _DEEPEST_INLINING:
            # What a view or a table macro reads gets the same care as what the query names itself.
            places = [(place_of(code, i.ref, _alias(i.ref)), self._written_out(i)) for i in walk.inlinings]
            text = spliced(sql, places)
            inlined = self.analyse(text, schema, depth + 1)
            inlined.text = inlined.text or text
            inlined.uses |= info.uses
            return inlined
        words = {syntax.unquoted(token.text).lower() for token in code}
        info.reads = [_read(site, code, "filename" in words) for site in walk.sites]
        info.table_reads = [
            table_read(site.scan.patterns, tree, None if info.opaque else site.ref)
            for site in walk.sites
            if site.scan.function == CONNECTION
        ]
        info.edits = without_qualifiers(tree, code, walk.sites)
        info.edits += [(*place_of(code, ref, "")[:2], identifier(*path)) for ref, path in walk.qualified]
        info.clocks = sorted(set(info.clocks))
        info.end = code[-1].end
        info.tree_hash = self.surroundings.digest(tree_hash) if depth else digest(tree_hash)
        info.sees_position = bool(words & {"file_row_number", "file_index", "rowid"})
        info.collated |= "collate" in words
        info.is_sorted = is_sorted(tree)
        info.result_order = result_order(self.session, tree) if info.is_sorted else ""
        _note_order(tree, walk)
        info.is_keyed = traits.is_keyed(tree, info)
        info.hands_order_on = traits.hands_order_on(tree, info)
        info.row_wise = traits.is_row_wise(tree, info)
        info.comments = [
            (syntax.line_at(sql, token.start) + offset, line)
            for token in found
            if token.kind == "comment" and "@" in token.text
            for offset, line in enumerate(token.text.split("\n"))
        ]
        return info

    def _written_out(self, inlining: Inlining) -> str:
        ref, body, arguments, hidden = inlining
        query = syntax.to_sql(self.session, bound(self._parse_body(body.query).tree, arguments))
        renames = f"({body.signature})" if body.signature and ref["type"] == "BASE_TABLE" else ""
        ctes = ", ".join(f"{identifier(name)} AS (FROM {identifier(*path)})" for name, path in hidden.items())
        if ctes or renames:
            query = f"{ctes and f'WITH {ctes} '}FROM ({query}) AS _view{renames}"
        return f"({query})"


def code_of(found: list[Token]) -> list[Token]:
    """Return the tokens of a query without its comments and closing semicolons."""
    code = [token for token in found if token.kind != "comment"]
    while code and code[-1].text == ";":
        code.pop()
    if not code:
        raise SqlSyntaxError("there is no query in it.", 1)
    return code


def without_qualifiers(tree: Tree, code: list[Token], sites: list[Site]) -> list[tuple[int, int, str]]:
    """Return edits that make `app.orders.id` into `orders.id`, since a copy stands in for the table."""
    names = {tuple(p.lower() for p in s.scan.patterns) for s in sites if s.scan.function == CONNECTION}
    prefixes = {form for name in names for form in (name, name[-2:], (name[0], name[-1]))}
    edits = []
    for node in nodes(tree) if prefixes else ():
        parts = tuple(part.lower() for part in node.get("column_names", ()))
        if size := next((size for size in (3, 2) if len(parts) > size and parts[:size] in prefixes), 0):
            found = [token for token in code if token.start >= node["query_location"]]
            edits.append((found[0].start, found[2 * size - 2].start, ""))
    return sorted(set(edits))


def _alias(ref: Tree) -> str:
    return str(ref["table_name"] if ref["type"] == "BASE_TABLE" else ref["function"]["function_name"]).lower()


def _read(site: Site, code: list[Token], wants_filename: bool) -> FileRead:
    place = place_of(code, site.ref, site.alias) if site.ref and not site.scope.within else None
    if site.scan.function != CONNECTION:
        return FileRead(site.scan._replace(wants_filename=wants_filename), place)
    if not place:
        name, way = ".".join(site.scan.patterns), "".join(site.scope.within[-1:]) or "this statement"
        raise SqlSyntaxError(
            f"{name} is a table of a connection, and cannot be read through {way}.",
            1,
            f"Give it a model of its own, FROM {name}, and read that model.",
        )
    return FileRead(site.scan, place)


def _note_order(tree: Tree, walk: Walk) -> None:
    info, order = walk.info, Order(tree, walk.info.roles)
    in_definitions = any(traits.sees_order(body, info.roles) for body in walk.bodies)
    info.sees_order = order.matters or in_definitions
    if order.matters and not (in_definitions or info.opaque or info.edits):
        unobserved = order.unobserved()
        info.unordered = [path for path in info.tables if path in unobserved and path not in walk.indirect]
