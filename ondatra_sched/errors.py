"""The one error that users see."""

FAILED = 1
WRONG_USAGE = 2


class OndatraError(Exception):
    """`message` gives the value and the reason; `hint` gives the fix."""

    def __init__(self, message: str, hint: str = "", exit_code: int = FAILED) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.exit_code = exit_code

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message


def nearest_hint(word: str, known: "list[str]", noun: str) -> str:
    """The fix for a misspelt name."""
    from difflib import get_close_matches

    close = get_close_matches(word.lower(), known, n=1)
    if close:
        return f"Did you mean {close[0]}?"
    shown = ", ".join(known[:20]) + (", ..." if len(known) > 20 else "")
    return f"The {noun} are: {shown}." if known else f"There are no {noun}."
