"""Splits PostgreSQL's SQL into statements, as psql does."""

import re
from collections.abc import Iterator
from itertools import dropwhile

from ondatra_sched.errors import nearest_hint
from ondatra_sched.jobs.script import Statement, StatementError

_TOKEN = re.compile(
    r"""(?P<blank>\s+|--[^\n]*) | (?P<comment>/\*)
    | [eE]'(?:[^'\\]|\\.|'')*+' | '(?:[^']|'')*+' | "(?:[^"]|"")*+"
    | (?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag)
    | (?P<unclosed>[eE]?'|"|\$(?:[^\W\d]\w*)?\$)
    | \$(?P<parameter>[0-9]{1,9}) | \w[\w$]* | .""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")
_COMMANDS = """( abort alter analyse analyze begin call checkpoint close cluster comment commit copy create
    deallocate declare delete discard do drop end execute explain fetch grant import insert listen load lock
    merge move notify prepare reassign refresh reindex release repack reset revoke rollback savepoint security
    select set show start table truncate unlisten update vacuum values wait with"""
_WITH_PARAMETERS = "( call declare delete insert merge select table update values with"
_EXPLAIN_OPTIONS = {"(", "ANALYSE", "ANALYZE", "VERBOSE"}
_TABLE_OPTIONS = {"GLOBAL", "LOCAL", "TEMP", "TEMPORARY", "UNLOGGED"}


def split(sql: str) -> list[Statement]:
    statements = []
    line, counted_to = 1, 0
    for tokens, words in _group(sql):
        line += sql.count("\n", counted_to, tokens[0].start())
        counted_to = tokens[0].start()
        statements.append(_statement(sql, tokens, words, line))
        _check_form(statements[-1])
    return statements


def _check_form(statement: Statement) -> None:
    """Refuses the mistakes that can be found with no server to ask."""
    first = statement.words[0]
    if first == "\\":
        raise StatementError("a backslash command works only in psql.", statement.line, "Write it as SQL.")
    if first.lower() not in _COMMANDS.split():
        hint = nearest_hint(first, _COMMANDS.split()[1:], "commands")
        raise StatementError(f'syntax error at or near "{first[:40]}"', statement.line, hint)
    if first == "COPY" and {"STDIN", "STDOUT"} & set(statement.words):
        hint = "To save rows, write a SELECT and give the job an output."
        raise StatementError("a job has no STDIN or STDOUT to COPY with.", statement.line, hint)
    if statement.parameters and not _takes_parameters(statement.words):
        raise StatementError(
            f"PostgreSQL takes no args in this {first} statement.",
            statement.line,
            "Write the value out, or keep it with SELECT set_config('job.name', $1::text, true) "
            "and read it with current_setting('job.name').",
        )


def _takes_parameters(words: tuple[str, ...]) -> bool:
    """Returns whether the server plans the statement as a query, which alone can have parameters."""
    if words[0] == "EXPLAIN":
        return _takes_parameters(tuple(dropwhile(_EXPLAIN_OPTIONS.__contains__, words[1:])) or ("(",))
    if words[0] == "CREATE":
        is_table = next(dropwhile(_TABLE_OPTIONS.__contains__, words[1:]), "") == "TABLE"
        return is_table and "AS" in words and "EXECUTE" not in words
    return words[0].lower() in _WITH_PARAMETERS.split()


def _tokens(sql: str) -> Iterator[re.Match[str]]:
    position = 0
    while token := _TOKEN.match(sql, position):
        position = _end_of_comment(sql, position) if token["comment"] else token.end()
        if token["unclosed"] or position < 0:
            line = sql.count("\n", 0, token.start()) + 1
            raise StatementError(f"syntax error: this {token[0]} is never closed.", line, "Close it.")
        if not (token["blank"] or token["comment"]):
            yield token


def _end_of_comment(sql: str, start: int) -> int:
    depth = 0  # they nest
    for mark in _COMMENT_MARK.finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return -1


def _group(sql: str) -> Iterator[tuple[list[re.Match[str]], list[str]]]:
    """Yields each statement's tokens. A semicolon ends nothing in brackets or in BEGIN ATOMIC ... END."""
    tokens: list[re.Match[str]] = []
    words: list[str] = []
    brackets = blocks = 0
    for token in _tokens(sql):
        word = token[0].upper()
        if word == ";" and not brackets and not blocks:
            if tokens:
                yield tokens, words
            tokens, words = [], []
            continue
        if not brackets:
            if (word == "ATOMIC" and words[-1:] == ["BEGIN"]) or (blocks and word == "CASE"):
                blocks += 1
            elif blocks and word == "END":
                blocks -= 1
            words.append(word)
        tokens.append(token)
        brackets = max(brackets + (word == "(") - (word == ")"), 0)
    if brackets:
        line = sql.count("\n", 0, tokens[0].start()) + 1
        raise StatementError("syntax error: a ( in this statement is never closed.", line, "Close it.")
    if tokens:
        yield tokens, words


def _statement(sql: str, tokens: list[re.Match[str]], words: list[str], line: int) -> Statement:
    """Returns the statement with its parameters numbered from 1 with no gap, as the server wants them."""
    is_routine = words[0] == "CREATE" and {"FUNCTION", "PROCEDURE"} & set(words[1:4])
    uses = [] if is_routine or words[0] == "PREPARE" else [token for token in tokens if token["parameter"]]
    numbers = sorted({int(token["parameter"]) for token in uses})
    pieces, position = [], tokens[0].start()
    for token in uses:
        pieces += [sql[position : token.start()], f"${numbers.index(int(token['parameter'])) + 1}"]
        position = token.end()
    return Statement("".join(pieces) + sql[position : tokens[-1].end()], line, tuple(words), tuple(numbers))
