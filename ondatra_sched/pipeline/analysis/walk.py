"""Follows a query through its CTEs, subqueries, views and macros, looking names up as DuckDB does."""

import os
import re
from collections.abc import Callable
from typing import Any

from ondatra_sched.digest import digest
from ondatra_sched.pipeline.analysis import clock, traits
from ondatra_sched.pipeline.analysis import functions as known
from ondatra_sched.pipeline.analysis.arguments import arguments_of, option_of, texts_of
from ondatra_sched.pipeline.analysis.functions import AGGREGATE, CONNECTION, EXPANDING, OPAQUE, URL, Functions
from ondatra_sched.pipeline.analysis.query_info import QueryInfo
from ondatra_sched.pipeline.analysis.scope import Inlining, Scope, Site
from ondatra_sched.pipeline.analysis.splicing import has_place
from ondatra_sched.pipeline.analysis.surroundings import Surroundings
from ondatra_sched.sources.scan import ROW_READERS, Scan
from ondatra_sched.sql.trees import Tree
from ondatra_sched.warehouse import syntax
from ondatra_sched.warehouse.definitions import Body
from ondatra_sched.warehouse.session import Session
from ondatra_sched.warehouse.syntax import SqlSyntaxError

_WRITES = ("INSERT_", "UPDATE_", "DELETE_", "MERGE_", "COPY_")
_TEMPORARY: tuple[list[str], ...] = (
    [],
    ["main"],
    ["temp"],
    ["temp", "main"],
)  # the qualifiers that find a temporary object


class Walk:
    def __init__(
        self,
        session: Session,
        surroundings: Surroundings,
        functions: Functions,
        parse: Callable[[str], syntax.Parsed],
    ) -> None:
        self._session = session
        self._surroundings = surroundings
        self._functions = functions
        self._parse = parse
        self._followed: dict[str, bool] = {}  # whether each visit of a definition found a site to replace
        self._replaceable = 0
        self.info = QueryInfo()
        self.sites: list[Site] = []
        self.inlinings: list[Inlining] = []
        self.qualified: list[tuple[Tree, list[str]]] = []  # names that the query's own schema decides
        self.indirect: list[list[str]] = []  # tables that are named outside the query's own FROM clauses
        self.bodies: list[Tree] = []  # of the definitions that were followed

    def visit(self, node: Any, scope: Scope) -> None:
        if type(node) is list:
            for item in node:
                self.visit(item, scope)
            return None
        if type(node) is not dict:
            return None
        if "cte_map" in node:
            scope = self._query(node, scope)
            if "cte_name" in node:  # the first branch of a recursive CTE cannot see the CTE
                self.visit(node["left"], scope)
                node, scope = node | {"left": None}, scope.with_cte(node["cte_name"])
        elif "class" in node:
            if coarse := clock.coarse_time(node, self._is_macro):
                self.info.clocks.append(syntax.expression_sql(self._session, coarse))
                return self.visit(clock.other_operand(node), scope)
            self._expression(node, scope)
        elif node.get("type") == "BASE_TABLE":
            self._table(node["qualified_name"]["path"], node if has_place(node) else None, scope)
        elif node.get("type") == "TABLE_FUNCTION":
            self._table_function(node, scope)
            node = {"arguments": node["function"].get("arguments"), "sample": node.get("sample")}
        elif node.get("type") == "SHOW_REF" and node.get("show_type") not in ("DESCRIBE", "SUMMARY"):
            self._always("reads the catalog")
        if node.get("sample") and node["sample"].get("seed", -1) < 0:
            self._volatile("a random sample")
        for key, value in node.items():
            if value and type(value) is not str and key != "cte_map":
                self.visit(value, scope)
        return None

    def _query(self, node: Tree, scope: Scope) -> Scope:
        if node["type"].startswith(_WRITES):
            raise SqlSyntaxError("this is not one SELECT: it writes to a table.", 1)
        for entry in node["cte_map"]["map"]:
            self.visit(entry["value"], scope)
            scope = scope.with_cte(entry["key"])
        return scope

    def _expression(self, node: Tree, scope: Scope) -> None:
        if node["class"] == "COLUMN_REF" and len(node["column_names"]) == 1:
            name = node["column_names"][0].lower()
            self.info.daily |= name == "current_date"
            if name in known.CLOCK_KEYWORDS:
                self._volatile(name)
        elif node["class"] in ("FUNCTION", "WINDOW"):
            name = node["function_name"].lower()
            if self._is_macro(name):
                self._follow(f"macro {name}", self._surroundings.definitions[f"macro {name}"], node, scope)
            if not node.get("is_operator"):
                self._function(name, node, scope)
        elif node["class"] == "TYPE" and (
            stored := self._functions.stored_types.get(node["type_name"].lower())
        ):
            self.info.uses[f"type {node['type_name'].lower()}"] = digest(stored)
        self.info.collated |= node["class"] == "COLLATE"

    def _is_macro(self, name: str) -> bool:
        return f"macro {name}" in self._surroundings.definitions

    def _function(self, name: str, call: Tree, scope: Scope) -> None:
        info, function = self.info, self._functions.get(name)
        is_hidden = self._is_macro(name) or function.stored_parameters is not None
        if is_hidden and function.is_aggregate:
            info.roles[name] = OPAQUE
            info.opaque = f"the macro {name}, which hides an aggregate"
        if self._is_macro(name) and not call.get("schema"):
            return
        if function.is_attached:
            self._always(f"uses {name}(), a macro of an attached database")
        elif len(call.get("arguments", ())) < (function.stored_parameters or 0):
            self._always(f"may use a default of the stored macro {name}(), which DuckDB does not show")
        if function.macro_bodies and (is_hidden or not function.is_aggregate):
            self._follow(f"macro {name}", [Body(f"SELECT {b}") for b in function.macro_bodies], call, scope)
        if name == "getvariable":
            variables, given = self._surroundings.variables, arguments_of(call, scope.arguments)
            is_known = given and given[0][1]["class"] != "COLUMN_REF"
            asked = texts_of(self._session, given[0][1]) if is_known else None
            info.uses |= {f"variable {v.lower()}": variables.get(v.lower(), "") for v in asked or variables}
        elif name in known.DATE_NAMES:
            info.daily = True
        elif name in known.EXPANDING_NAMES:
            info.roles[name] = EXPANDING
        elif function.is_aggregate:
            info.roles.setdefault(name, AGGREGATE)
        elif len(arguments_of(call, {})) < 2 if name == "age" else function.is_volatile:
            self._volatile(f"{name}()")

    def _follow(
        self, key: str, bodies: list[Body], call: Tree, scope: Scope, ref: Tree | None = None
    ) -> None:
        """Visit a macro or a view. `ref` is where a FROM clause names it."""
        if key in scope.within:
            return
        is_view, given = key.startswith("view "), arguments_of(call, scope.arguments)
        is_shared = key.startswith("table ") and key.removeprefix("table ") in self._surroundings.definitions
        label = key if is_shared else key.removeprefix("table ")
        parsed = [self._parse(body.query) for body in bodies]
        if bodies is self._surroundings.definitions.get(key):
            self.info.definitions += [] if key in self.info.definitions else [key]
        elif key in self._surroundings.definitions:
            label = f"stored {key}"
        self.info.uses[label] = self._surroundings.digest(
            [(b.signature, p.tree_hash) for b, p in zip(bodies, parsed, strict=True)]
        )
        for body, (tree, *_) in zip(bodies, parsed, strict=True):
            arguments = self._arguments(key, body, given, scope)
            is_plain = len(bodies) == 1 and not body.is_typed and arguments.keys() == set(body.parameters)
            # A macro is pasted into its caller, and sees the caller's CTEs. A view is bound apart.
            ctes = frozenset() if is_view else scope.ctes
            inside = Scope(
                {} if is_view else scope.bare,
                call.get("view_schema", scope.schema),
                ctes,
                ctes,
                (*scope.within, key),
                arguments,
                bool(ref) and is_plain and scope.can_inline,
            )
            if self._visit_once(tree, body, inside, again=bool(ref) and not scope.within) and ref:
                is_elsewhere = inside.schema != scope.schema
                hidden = {
                    n: p for n, p in inside.bare.items() if is_view and (is_elsewhere or n in scope.ctes)
                }
                self.inlinings += [] if scope.within else [Inlining(ref, body, arguments, hidden)]
            if key.startswith("macro ") and (role := traits.role_of(tree, self.info.roles)):
                self.info.roles.setdefault(key.removeprefix("macro "), role)

    def _arguments(
        self, key: str, body: Body, given: list[tuple[str, Tree]], scope: Scope
    ) -> dict[str, Tree]:
        arguments = {name or "".join(body.parameters[at : at + 1]): v for at, (name, v) in enumerate(given)}
        for name, query in body.defaults:
            if name not in arguments:
                self.bodies.append(tree := self._parse(query).tree)
                arguments[name] = tree["select_list"][0]
                self.visit(tree, scope._replace(within=(*scope.within, key), can_inline=False))
        return arguments

    def _visit_once(self, tree: Tree, body: Body, scope: Scope, again: bool) -> bool:
        """Tell whether there is a site to replace in it."""
        view = next((key for key in reversed(scope.within) if key.startswith("view ")), "")
        visit = digest(body, view, scope.schema, sorted(scope.ctes), scope.arguments, scope.can_inline)
        if again or visit not in self._followed:
            before = self._replaceable
            self.visit(tree, scope)
            self.bodies.append(tree)
            self._followed[visit] = self._replaceable > before
        self._replaceable += self._followed[visit]
        return self._followed[visit]

    def _table(self, path: list[str], ref: Tree | None, scope: Scope) -> None:
        surroundings, dotted = self._surroundings, ".".join(path)
        *qualifiers, name = (part.lower() for part in path)
        if name in scope.ctes and qualifiers in ([], ["recurring"]):
            if name in scope.callers_ctes:
                self._bound_otherwise(path, f"the CTE {name}, which a macro or query_table() reads", scope)
            return None
        if qualifiers in _TEMPORARY and (view := surroundings.definitions.get(f"view {name}")):
            scope.bare.update({} if qualifiers else {name: ["temp", "main", name]})
            return self._follow(f"view {name}", view, {}, scope, ref)
        if not qualifiers:
            path = self._bare_name(path, ref, scope)
        if stored := surroundings.foreign_view(path):
            schema = (surroundings.resolve(path) or "").removesuffix(f".{name}")
            return self._follow(
                f"view {'.'.join(path).lower()}", [stored], {"view_schema": schema}, scope, ref
            )
        if surroundings.resolve(path):
            pass
        elif qualifiers and qualifiers[0] in surroundings.connections:
            return self._add_site(Scan(CONNECTION, tuple(path)), ref, path[-1], scope)
        elif reader := known.reader_for(dotted):
            is_glob = re.search(r"[*?[]", dotted)
            alias = dotted if is_glob else os.path.basename(dotted).lstrip(".").split(".")[0]
            return self._read(Scan(reader, (dotted,)), ref, alias, scope)
        elif URL.match(dotted):
            return self._always("reads a URL")
        self.info.tables += [] if path in self.info.tables else [path]
        self.indirect += [path] if scope.within or not ref else []
        return None

    def _bare_name(self, path: list[str], ref: Tree | None, scope: Scope) -> list[str]:
        """Look for a name among the temporary tables, then in a view's own schema, then on the path."""
        name, resolve = path[0].lower(), self._surroundings.resolve
        if name in self._surroundings.temporary:
            scope.bare[name] = ["temp", "main", name]
            return path
        usual = resolve(path)
        key = (scope.schema and resolve([scope.schema, name])) or usual
        if key:
            scope.bare[name] = [key.removesuffix(f".{name}"), path[0]]
        if key == usual:
            return path
        if ref and not scope.within:
            self.qualified.append((ref, scope.bare[name]))
        else:
            self._bound_otherwise(path, f"the name {name}, which means {key} only inside a view", scope)
        self.info.uses[f"the meaning of {name}"] = digest(key)
        return scope.bare[name]

    def _bound_otherwise(self, path: list[str], why: str, scope: Scope) -> None:
        """Note a name in a definition that means something else here than where it was defined."""
        self.info.opaque = why
        # DuckDB binds a definition as it creates it, so what the name means there has to be built first.
        definitions = self._surroundings.definitions
        is_there = self._surroundings.resolve(path) or f"view {path[0].lower()}" in definitions
        if is_there and "".join(scope.within[-1:]) in definitions:
            read = len(self.sites)
            self._table(path, None, Scope({}, within=scope.within, can_inline=False))
            del self.sites[read:]  # its files give the query no rows

    def _table_function(self, ref: Tree, scope: Scope) -> None:
        call = ref["function"]
        name = call.get("function_name", "").lower()
        if bodies := self._surroundings.definitions.get(f"table macro {name}"):
            if name in known.PURE_TABLE_FUNCTIONS:
                self.info.opaque = f"the macro {name}, which hides a table function"
            return self._follow(f"table macro {name}", bodies, call, scope, ref)
        if name in known.PURE_TABLE_FUNCTIONS:
            return None
        if not (name in known.READERS or name in ("query", "query_table")) or not call["arguments"]:
            return self._always(f"reads {name}()")
        texts = texts_of(self._session, arguments_of(call | {"schema": ""}, scope.arguments)[0][1])
        if texts is None:
            return self._always(f"what {name}() reads is known only when it runs")
        if name in known.READERS:
            options = [option_of(self._session, a, scope.arguments) for a in call["arguments"][1:]]
            options += [("format", "'newline_delimited'")] if name.startswith("read_ndjson") else []
            scan = Scan(known.READERS[name], tuple(texts), tuple(options))
            return self._read(
                scan, None if ref.get("with_ordinality") == "WITH_ORDINALITY" else ref, name, scope
            )
        inside = scope._replace(within=(*scope.within, name), callers_ctes=scope.ctes, can_inline=False)
        for text in texts:
            if name == "query":
                self.bodies.append(tree := self._parse(text).tree)
                self.visit(tree, inside)
            else:
                parts = [syntax.unquoted(t.text) for t in syntax.code_tokens(text) if t.text != "."]
                self._table([text] if known.reader_for(text) or not parts else parts, None, inside)
        return None

    def _read(self, scan: Scan, ref: Tree | None, alias: str, scope: Scope) -> None:
        paths = [re.sub("^file://(localhost)?", "", path) for path in scan.patterns]
        ref = ref if scan.function in ROW_READERS else None
        schemes = [url and url[1] for url in map(URL.match, paths)]
        if not any(schemes):
            paths = [found for path in paths for found in self._surroundings.locate(path)]
        elif not (ref and scope.can_inline and set(schemes) <= set(self._surroundings.schemes)):
            return self._always("reads a URL")
        return self._add_site(scan._replace(patterns=tuple(paths)), ref, alias, scope)

    def _add_site(self, scan: Scan, ref: Tree | None, alias: str, scope: Scope) -> None:
        self.sites.append(site := Site(scan, ref if scope.can_inline else None, alias, scope))
        self._replaceable += bool(site.ref)

    def _volatile(self, what: str) -> None:
        self.info.volatile = True
        self._always(f"uses {what}")

    def _always(self, why: str) -> None:
        self.info.always = self.info.always or why
