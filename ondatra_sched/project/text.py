"""Reads the text files that users write."""

from ondatra_sched.errors import OndatraError

MAX_TEXT_BYTES = 16 * 1024 * 1024


def read_text(path: str, shown: str) -> str:
    """UTF-8 with or without a BOM, with any line ending. `shown` is the path in messages."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(MAX_TEXT_BYTES + 1)
    except UnicodeDecodeError as error:
        raise _not_utf8(shown) from error
    except OSError as error:
        raise OndatraError(f"Cannot read {shown}: {error.strerror}.", "Check the file.") from error
    if "\0" in text:
        raise _not_utf8(shown)
    if len(text) > MAX_TEXT_BYTES:
        raise OndatraError(f"{shown} is over the limit of 16 MB.", "Put the data in a file of its own.")
    return text


def _not_utf8(shown: str) -> OndatraError:
    return OndatraError(f"{shown} is not UTF-8 text.", "Save it again with the encoding UTF-8.")
