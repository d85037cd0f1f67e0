"""Reads users' files, and writes files without loss.

This module is not public: maskworld's own packages share it, and it may change in any release.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from maskworld.errors import InvalidRequestError

_SPACE = re.compile(r"[\s\ufeff]*")  # Concatenated files may each have a byte-order mark.
_JSON_MISTAKES = {
    r",\s*[\]}]": "JSON allows no comma after the last item",
    r",?\s*(//|/\*|#)": "JSON allows no comments",
    r",?\s*['‘’“”]": "JSON needs straight double quotes",  # noqa: RUF001
    r",?\s*(True|False|None)\b": "JSON writes true, false and null in lower case",
}


def read_text(path: Path) -> str:
    """Return the file's text, decoded as `json.loads` would decode it, with Unix line endings."""
    try:
        raw = path.read_bytes()
        text = raw.decode(json.detect_encoding(raw))
    except OSError as error:
        raise InvalidRequestError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        cause = f"not UTF-8 text (byte {error.start}); save it as UTF-8"
        raise InvalidRequestError(f"{path}: {cause}") from error
    return text.replace("\r\n", "\n").replace("\r", "\n")


def json_values(text: str, decoder: json.JSONDecoder | None = None) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value in the text, with the number of the line on which it starts.

    A JSON document is one such value, and JSON Lines is one on each line.
    """
    decoder = decoder or json.JSONDecoder()
    line, start, end = 1, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line += text.count("\n", start, space.end())
        start = space.end()
        value, end = decoder.raw_decode(text, start)
        yield line, value


def read_json_values(path: Path) -> list[tuple[int, Any]]:
    """Return the `json_values` of a file. An error gives the line, the column and the cause."""
    text = read_text(path)
    try:
        return list(json_values(text))
    except json.JSONDecodeError as error:
        cause = f"line {error.lineno} is not JSON: {json_mistake(error)}"
        raise InvalidRequestError(f"{path}:{error.lineno}:{error.colno}: {cause}") from None
    except RecursionError:
        raise InvalidRequestError(f"{path}: it is nested too deeply") from None
    except ValueError:  # By default, Python reads no integer of more than 4,300 digits.
        raise InvalidRequestError(f"{path}: a number has too many digits") from None


def json_mistake(error: json.JSONDecodeError) -> str:
    """Name the mistake, if it is one that people make when they edit JSON by hand."""
    before = error.doc[: error.pos].rstrip()
    start = len(before) - 1 if before.endswith(",") else error.pos
    for pattern, mistake in _JSON_MISTAKES.items():
        if re.compile(pattern).match(error.doc, start):
            return mistake
    return error.msg.removesuffix(" at").removesuffix(" starting")


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Write beside `path` and rename at the end, so that a failure leaves the old file whole."""
    if path.exists() and not path.is_file():  # A pipe or /dev/stdout cannot be renamed over.
        with path.open("w", encoding="utf-8") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.partial")
    try:
        with draft.open("w", encoding="utf-8", newline="\n") as stream:
            yield stream
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
