"""Finds the comments of a Python source, where its directives are."""

import io
import tokenize

from ondatra_sched.errors import OndatraError


def comment_lines(text: str, path: str) -> list[tuple[int, str]]:
    """Return each comment with its line number. A `#` inside a string is not one."""
    tokens = tokenize.generate_tokens(io.StringIO(text, newline=None).readline)
    try:
        return [(token.start[0], token.string) for token in tokens if token.type == tokenize.COMMENT]
    except SyntaxError as error:
        line, reason = error.lineno, error.msg
    except tokenize.TokenError as error:
        reason, (line, _) = error.args
    raise OndatraError(f"{path}:{line}: this is not valid Python: {reason}.", "Mend the file.")
