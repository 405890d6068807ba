"""Keeps users' text from pinging anyone, or from being read as markup, in a chat."""

import re

_NO_WIDTH = "\u200b"
# The @ of @everyone or <@123>, but not of an address; Teams' <at>name</at> and {{DATE(...)}}.
_TRIGGER = re.compile(r"(?<![^\W_])@(?=\S)|@(?=everyone|here\b)|<(?=/?at>)|\{(?=\{)", re.IGNORECASE)


def without_mentions(text: str) -> str:
    return _TRIGGER.sub(rf"\g<0>{_NO_WIDTH}", text)


def fenced(text: str, room: int) -> str:
    """Return a code block of at most `room` bytes, which the text cannot close."""
    return f"```\n{fitted(re.sub('`(?=`)', f'`{_NO_WIDTH}', text), room - 8)}\n```"


def fitted(text: str, room: int) -> str:
    """Cut the text to `room` bytes, at the end of a line if it can. Services count bytes or characters."""
    data = text.encode(errors="backslashreplace")
    if len(data) <= room:
        return data.decode()
    kept = data[: max(room - 4, 0)].decode(errors="ignore")
    return f"{kept.rpartition(chr(10))[0] or kept}\n..."
