"""Finds what a query depends on, through CTEs, subqueries, views and macros."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ondatra_sched.digest import digest
from ondatra_sched.pipeline.analysis import functions as known
from ondatra_sched.pipeline.analysis import traits
from ondatra_sched.pipeline.analysis.arguments import bound, option_of, texts_of
from ondatra_sched.pipeline.analysis.functions import AGGREGATE, EXPANDING, Functions
from ondatra_sched.pipeline.analysis.query_info import FileRead, Place, QueryInfo
from ondatra_sched.pipeline.analysis.splicing import spliced
from ondatra_sched.sources.scan import ROW_READERS, Scan
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.config import Body
from ondatra_sched.warehouse.session import Session
from ondatra_sched.warehouse.syntax import SqlSyntaxError

_URL = re.compile(r"([a-z][a-z0-9+]+)://", re.IGNORECASE)
_DEEPEST_INLINING = 200
_WRITES = ("INSERT_", "UPDATE_", "DELETE_", "MERGE_", "COPY_")


class Surroundings(NamedTuple):
    """All that a query's meaning depends on besides its text."""

    definitions: Mapping[str, list[Body]]  # macros, and the views of config/ as `view NAME`
    variables: Mapping[str, str]  # digests of their values
    foreign_view: Callable[[list[str]], str | None]  # the query of a view that is no model
    is_table: Callable[[list[str]], bool]


class _Context(NamedTuple):
    ctes: frozenset[str] = frozenset()
    within: tuple[str, ...] = ()  # the macros and views being followed
    arguments: Mapping[str, Tree] = {}


class Analyser:
    def __init__(self, session: Session, surroundings: Surroundings) -> None:
        self.session = session
        self.surroundings = surroundings
        self.functions = Functions(session)
        self._bodies: dict[str, syntax.Parsed] = {}

    def analyse(self, sql: str, depth: int = 0) -> QueryInfo:
        found = syntax.tokens(sql)
        code = [token for token in found if token.kind != "comment"]
        while code and code[-1].text == ";":
            code.pop()
        if not code:
            raise SqlSyntaxError("there is no query in it.", 1)
        parsed = syntax.parse(self.session, sql)
        walk = _Walk(self, code)
        walk.visit(parsed.tree, _Context())
        info = walk.info
        info.end = code[-1].end
        if walk.inlined and depth < _DEEPEST_INLINING:
            return self._with_inlined(sql, walk, depth)
        info.tree_hash = digest(parsed.tree_hash)
        info.is_sorted = traits.is_sorted(parsed.tree)
        info.sees_order |= traits.sees_order(parsed.tree)
        info.is_keyed = traits.is_keyed(parsed.tree, info)
        info.hands_order_on = traits.hands_order_on(parsed.tree, info)
        info.collated |= any(token.word == "COLLATE" for token in code)
        info.row_wise = traits.is_row_wise(parsed.tree, info)
        info.comments = [
            (syntax.line_at(sql, token.start) + offset, line)
            for token in found
            if token.kind == "comment" and "@" in token.text
            for offset, line in enumerate(token.text.split("\n"))
        ]
        return info

    def _with_inlined(self, sql: str, walk: "_Walk", depth: int) -> QueryInfo:
        """Files that a table macro or a view reads get the same care as those that the query names."""
        places = [(place, f"({syntax.to_sql(self.session, tree)})") for place, tree in walk.inlined]
        text = spliced(sql, places)
        info = self.analyse(text, depth + 1)
        info.text = info.text or text
        info.uses |= walk.info.uses
        return info

    def body(self, query: str) -> syntax.Parsed:
        if query not in self._bodies:
            self._bodies[query] = syntax.parse(self.session, query)
        return self._bodies[query]


class _Walk:
    def __init__(self, analyser: Analyser, code: list[syntax.Token]) -> None:
        self._analyser = analyser
        self._surroundings = analyser.surroundings
        self._code = code
        self._followed: set[str] = set()
        self.inlined: list[tuple[Place, Tree]] = []
        self._words = {syntax.unquoted(token.text).lower() for token in code}
        self.info = QueryInfo(sees_position=bool(self._words & {"file_row_number", "file_index", "rowid"}))

    def visit(self, node: Any, context: _Context) -> None:
        if type(node) is list:
            for item in node:
                self.visit(item, context)
            return
        if type(node) is not dict:
            return
        if "cte_map" in node:
            context = self._query(node, context)
        elif "class" in node:
            self._expression(node, context)
        elif node.get("type") == "BASE_TABLE":
            self._table(node["qualified_name"]["path"], node, context)
        elif node.get("type") == "TABLE_FUNCTION":
            self._table_function(node, context)
            node = {"arguments": node["function"].get("arguments")}
        elif node.get("type") == "SHOW_REF" and node.get("show_type") not in ("DESCRIBE", "SUMMARY"):
            self._always("reads the catalog")
        if node.get("sample") and node["sample"].get("seed", -1) < 0:
            self._volatile("a random sample")
        for key, value in node.items():
            if value and type(value) is not str and key != "cte_map":
                self.visit(value, context)

    def _query(self, node: Tree, context: _Context) -> _Context:
        if node["type"].startswith(_WRITES):
            raise SqlSyntaxError("this is not one SELECT: it writes to a table.", 1)
        for entry in node["cte_map"]["map"]:
            self.visit(entry["value"], context)
            context = context._replace(ctes=context.ctes | {entry["key"].lower()})
        if "cte_name" in node:
            return context._replace(ctes=context.ctes | {node["cte_name"].lower()})
        return context

    def _expression(self, node: Tree, context: _Context) -> None:
        if node["class"] == "COLUMN_REF" and len(node["column_names"]) == 1:
            name = node["column_names"][0].lower()
            self.info.daily |= name == "current_date"
            if name in known.CLOCK_KEYWORDS:
                self._volatile(name)
        elif node["class"] in ("FUNCTION", "WINDOW") and not node.get("is_operator"):
            self._function(node["function_name"].lower(), node, context)
        self.info.collated |= node["class"] == "COLLATE"

    def _function(self, name: str, node: Tree, context: _Context) -> None:
        info, functions = self.info, self._analyser.functions
        if name in self._surroundings.definitions:
            self._follow(f"macro {name}", self._surroundings.definitions[name], node, context)
        elif name == "getvariable":
            variables = self._surroundings.variables
            asked = self._first_texts(node, context) if node["arguments"] else None
            info.uses |= {f"variable {v.lower()}": variables.get(v.lower(), "") for v in asked or variables}
        elif name in known.DATE_NAMES:
            info.daily = True
        elif name in known.EXPANDING_NAMES:
            info.roles[name] = EXPANDING
        elif functions.is_aggregate(name):
            info.roles[name] = AGGREGATE
        elif functions.is_volatile(name, len(node.get("arguments", ()))):
            self._volatile(f"{name}()")
        elif bodies := functions.macro_bodies(name):
            self._follow(f"macro {name}", [Body([], f"SELECT {body}") for body in bodies], node, context)

    def _follow(
        self, label: str, bodies: list[Body], call: Tree, context: _Context, ref: Tree | None = None
    ) -> None:
        """`ref` is where a FROM clause names it."""
        given = [
            (a.get("name", "").lower(), bound(a["expression"], context.arguments))
            for a in call.get("arguments", ())
        ]
        visit = digest(label, given, sorted(context.ctes)) if any(b.parameters for b in bodies) else label
        if label in context.within or visit in self._followed:
            return
        self._followed.add(visit)
        parsed = [self._analyser.body(body.query) for body in bodies]
        self.info.uses[label] = digest(
            [(b.signature, p.tree_hash) for b, p in zip(bodies, parsed, strict=True)]
        )
        for body, (tree, _) in zip(bodies, parsed, strict=True):
            names = [name or "".join(body.parameters[at : at + 1]) for at, (name, _) in enumerate(given)]
            arguments = {name: value for name, (_, value) in zip(names, given, strict=True)}
            # A macro is pasted in, so it may mean a CTE of the caller or the table of that name: count both.
            inside, reads = _Context(frozenset(), (*context.within, label), arguments), len(self.info.reads)
            self.visit(tree, inside)
            self.info.sees_order |= traits.sees_order(tree)
            is_plain = len(bodies) == 1 and body.is_untyped and arguments.keys() == set(body.parameters)
            if (
                ref
                and not context.within
                and is_plain
                and any(r.scan.function in ROW_READERS for r in self.info.reads[reads:])
            ):
                self.inlined.append(
                    (self._place(ref, label.partition(" ")[2].rpartition(".")[2]), bound(tree, arguments))
                )
            if label.startswith("macro ") and (role := traits.role_of(tree, self.info.roles)):
                self.info.roles[label.removeprefix("macro ")] = role

    def _table(self, path: list[str], ref: Tree | None, context: _Context) -> None:
        name = ".".join(path)
        if len(path) == 1 and name.lower() in context.ctes:
            return
        if (label := f"view {path[-1].lower()}") in self._surroundings.definitions and len(path) == 1:
            self._follow(label, self._surroundings.definitions[label], {}, context, ref)
        elif query := self._surroundings.foreign_view(path):
            self._follow(f"view {name.lower()}", [Body([], query)], {}, context, ref)
        elif (reader := known.reader_for(name)) and not self._surroundings.is_table(path):
            alias = (
                os.path.basename(name).lstrip(".").split(".")[0] if not re.search(r"[*?[]", name) else name
            )
            self._read(reader, [name], (), ref, alias, context)
        elif _URL.match(name):
            self._always("reads a URL")
        elif path not in self.info.tables:
            self.info.tables.append(path)

    def _table_function(self, ref: Tree, context: _Context) -> None:
        call = ref["function"]
        name = call.get("function_name", "").lower()
        if name in self._surroundings.definitions:
            return self._follow(f"macro {name}", self._surroundings.definitions[name], call, context, ref)
        if name in known.PURE_TABLE_FUNCTIONS:
            return None
        if not (name in known.READERS or name in ("query", "query_table")) or not call["arguments"]:
            return self._always(f"reads {name}()")
        texts = self._first_texts(call, context)
        if texts is None:
            return self._always(f"what {name}() reads is known only when it runs")
        if name in known.READERS:
            options = [option_of(self._analyser.session, a, context.arguments) for a in call["arguments"][1:]]
            options += [("format", "'newline_delimited'")] if name.startswith("read_ndjson") else []
            usable = known.READERS[name] if ref.get("with_ordinality") != "WITH_ORDINALITY" else ""
            return self._read(
                known.READERS[name], texts, tuple(options), ref if usable else None, name, context
            )
        for text in texts:
            if name == "query":
                self.visit(self._analyser.body(text).tree, context._replace(within=(*context.within, name)))
            else:
                parts = [syntax.unquoted(t.text) for t in syntax.code_tokens(text) if t.text != "."]
                self._table([text] if known.reader_for(text) else parts, None, context)
        return None

    def _read(
        self,
        reader: str,
        paths: list[str],
        options: tuple[tuple[str, str], ...],
        ref: Tree | None,
        alias: str,
        context: _Context,
    ) -> None:
        paths = [re.sub("^file://(localhost)?", "", path) for path in paths]
        if any(map(_URL.match, paths)):
            return self._always("reads a URL")
        scan = Scan(reader, tuple(paths), options, "filename" in self._words)
        is_replaceable = ref and not context.within and reader in ROW_READERS
        return self.info.reads.append(
            FileRead(scan, self._place(ref, alias) if ref and is_replaceable else None)
        )

    def _place(self, ref: Tree, default_alias: str) -> Place:
        return Place(*self._span(ref), ref["alias"] or default_alias, bool(ref["alias"]))

    def _span(self, ref: Tree) -> tuple[int, int]:
        """The name or the call, without the alias before or after it."""
        found = [token for token in self._code if token.start >= ref["query_location"]]
        if len(found) > 2 and found[1].text == ":":
            found = found[2:]
        if ref["type"] == "BASE_TABLE":
            return found[0].start, found[2 * len(ref["qualified_name"]["path"]) - 2].end
        opening = next(index for index, token in enumerate(found) if token.text == "(")
        return found[0].start, found[syntax.closing(found, opening)].end

    def _first_texts(self, call: Tree, context: _Context) -> list[str] | None:
        return texts_of(self._analyser.session, bound(call["arguments"][0]["expression"], context.arguments))

    def _volatile(self, what: str) -> None:
        self.info.volatile = True
        self._always(f"uses {what}")

    def _always(self, why: str) -> None:
        self.info.always = self.info.always or why
