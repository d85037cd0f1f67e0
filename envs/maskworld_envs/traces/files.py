"""Streams the rows of a log file: JSON, JSON Lines, CSV, Parquet or Inspect's, gzipped or not."""

import csv
import gzip
import io
import json
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple, TextIO, cast

import ijson

from maskworld.errors import InvalidRequestError
from maskworld.files import json_mistake, json_values
from maskworld_envs.traces import envelopes
from maskworld_envs.traces.eval_files import inspect_samples
from maskworld_envs.traces.formats.messages import is_message
from maskworld_envs.traces.parquet import parquet_rows
from maskworld_envs.traces.rows import DECODER, LogError, Row, as_list, load_json
from maskworld_envs.traces.run_folders import RUN_FILES, run_episodes

LOG_SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet", ".traj", ".eval")
MAX_CSV_CELL = 2**31 - 1

_GZIP_MAGIC, _PARQUET_MAGIC, _ZIP_MAGIC = b"\x1f\x8b", b"PAR1", b"PK\x03\x04"
_UNSTREAMABLE = re.compile(r"NaN|Infinity|overflow|can't decode")
"""Python writes NaN, huge integers and half surrogate pairs, and ijson fails on them."""


class FileRow(NamedTuple):
    place: str
    """This says where the row is, as in `line 3`."""
    value: Any
    """This is the row's JSON value, or the exception that says why it has none."""


def log_files(paths: Iterable[Path]) -> Iterator[Path]:
    """Replace each folder with its log files."""
    for path in paths:
        if not path.is_dir():
            yield path
        elif found := _folder_logs(path):
            yield from found
        else:
            suffixes = ", ".join(LOG_SUFFIXES)
            raise InvalidRequestError(f"{path}: there is no log file ({suffixes}) in this folder")


def without_gz(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def file_rows(path: Path) -> Iterator[FileRow]:
    """Yield one row at a time. A text file's name says whether it is CSV, JSON Lines or JSON."""
    readers = {".csv": _csv_rows, ".jsonl": _line_rows, ".ndjson": _line_rows}
    read_text_rows = readers.get(without_gz(path).suffix.lower(), _json_rows)
    try:
        with _open_decompressed(path) as file:
            start = _first_bytes(file)
            if start == _PARQUET_MAGIC:
                yield from _numbered(parquet_rows(file, path))
            elif start == _ZIP_MAGIC:
                yield from _numbered(inspect_samples(file, path))
            else:
                with io.TextIOWrapper(file, json.detect_encoding(start)) as text:
                    yield from read_text_rows(text)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InvalidRequestError(f"{path}: the gzip data is damaged: {error}") from None
    except OSError as error:
        raise InvalidRequestError(f"{path}: {error.strerror or error}") from None
    except UnicodeError:
        raise InvalidRequestError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def _folder_logs(folder: Path) -> list[Path]:
    own = _logs_among(folder.iterdir())
    if all(file.name in RUN_FILES for file in own) and (episodes := run_episodes(folder)):
        return episodes
    return own or _logs_among(folder.rglob("*"))


def _logs_among(paths: Iterable[Path]) -> list[Path]:
    return sorted(p for p in paths if without_gz(p).suffix.lower() in LOG_SUFFIXES and p.is_file())


@contextmanager
def _open_decompressed(path: Path) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        if not file.seekable():  # A pipe, but the readers go back to the start.
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
        if _first_bytes(file).startswith(_GZIP_MAGIC):
            file = cast(IO[bytes], stack.enter_context(gzip.open(file)))
        yield file


def _first_bytes(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(4)
    file.seek(0)
    return start


def _numbered(values: Iterable[Any]) -> Iterator[FileRow]:
    return (FileRow(f"row {number}", value) for number, value in enumerate(values, start=1))


def _csv_rows(text: TextIO) -> Iterator[FileRow]:
    """Yield rows of text cells, which readers decode as JSON if needed. An empty cell is None."""
    csv.field_size_limit(MAX_CSV_CELL)
    delimiter = max(",;\t", key=text.readline().count)
    text.seek(0)
    rows = csv.reader(text, delimiter=delimiter)
    header = next(rows, [])
    for number, cells in enumerate(rows, start=2):
        if any(map(str.strip, cells)):
            values = (cell or None for cell in cells)
            yield FileRow(f"row {number}", dict(zip(header, values, strict=False)))


def _line_rows(text: TextIO) -> Iterator[FileRow]:
    for number, line in enumerate(text, start=1):
        if not (line := line.lstrip("\ufeff").strip()):  # Joined files have a byte-order mark each.
            continue
        try:
            yield FileRow(f"line {number}", load_json(line))
        except json.JSONDecodeError as error:
            if number == 1 and error.pos == len(line) and line.endswith(("[", "{", "},")):
                yield FileRow("line 1", LogError("its JSON spans several lines; name it .json"))
                return
            cause = f"not JSON: {json_mistake(error)} at column {error.colno}"
            yield FileRow(f"line {number}", LogError(cause))
        except (RecursionError, ValueError):
            yield FileRow(f"line {number}", LogError("it is too deep, or has too long a number"))


def _json_rows(text: TextIO) -> Iterator[FileRow]:
    """Read any number of JSON values in a row. Nothing after a mistake can be read."""
    if not any(map(str.strip, iter(lambda: text.read(io.DEFAULT_BUFFER_SIZE), ""))):
        return
    count = 0
    try:
        for row in _numbered(_streamed_values(text)):
            count += 1
            yield row
    except (ijson.JSONError, UnicodeDecodeError) as error:
        if _UNSTREAMABLE.search(str(error)) and (values := _values_in_memory(text)):
            yield from list(_numbered(values))[count:]
        else:
            yield FileRow(f"row {count + 1}", LogError(_describe_mistake(error)))


def _describe_mistake(error: Exception) -> str:
    """Reword ijson's error, which has the cause on one line and the nearby text on the next."""
    cause, _, rest = str(error).partition("\n")
    near = " ".join(rest.partition("\n")[0].split())
    return (
        f"not JSON from here on: {cause.rstrip('.')}{f', near `{near}`' if near else ''}. "
        "If each line is a row, name the file .jsonl, and only bad lines are skipped"
    )


def _values_in_memory(text: TextIO) -> list[Any]:
    """Read a file that Python can parse and ijson cannot. Return nothing if it is not JSON."""
    text.seek(0)
    whole = text.read()
    try:
        values = [value for _, value in json_values(whole, DECODER)]
    except (ValueError, RecursionError):
        return []
    match values:
        case [[first, *_], *_] if not is_message(first):
            return [item for array in values for item in as_list(array)]
    return values


def _streamed_values(text: TextIO) -> Iterator[Any]:
    """Yield the items of an array or of an envelope's list, or else each top-level value."""

    def values_at(prefix: str) -> Iterator[Any]:
        yield from ijson.items(_Utf8(text), prefix, use_float=True, multiple_values=True)

    _, first_event, _ = next(ijson.parse(_Utf8(text), multiple_values=True))
    if first_event == "start_array":  # An array of messages is one row.
        yield from values_at("" if is_message(next(values_at("item"), None)) else "item")
        return
    header, items_prefix = _scan_header(text)
    if items_prefix:
        yield from values_at(f"{items_prefix}.item")
    elif key := envelopes.rows_key(header):
        yield from (header | {key: [value]} for value in values_at(f"{key}.item"))
    else:
        yield from values_at("")


def _scan_header(text: TextIO) -> tuple[Row, str | None]:
    """Read a top-level object, leaving the lists in which envelopes keep their rows empty.

    Also return the path to an OTLP export's items, since its top-level list may be one huge item.
    """
    builder, items_prefix = ijson.ObjectBuilder(), None
    events = ijson.parse(_Utf8(text), use_float=True, multiple_values=True)
    for prefix, event, value in events:
        builder.event(event, value)
        if event == "start_array" and prefix in envelopes.ROWS_KEYS:
            for inner_prefix, inner_event, _ in events:
                if inner_event != "end_array":
                    continue
                if inner_prefix == prefix:
                    break
                if not items_prefix and envelopes.OTLP_ITEMS_PATH.fullmatch(inner_prefix):
                    items_prefix = inner_prefix
            builder.event("end_array", None)
        elif event == "end_map" and not prefix:
            is_only_value = next(events, None) is None
            return (builder.value, items_prefix) if is_only_value else ({}, None)
    return {}, None


class _Utf8:
    """This adapter gives ijson a text file, from its start, as UTF-8 bytes."""

    def __init__(self, text: TextIO) -> None:
        text.seek(0)
        self._text = text

    def read(self, size: int) -> bytes:
        return self._text.read(size).encode()
