"""Streams the samples of an Inspect log in the `.eval` format, which is a zip file of JSON."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from maskworld.errors import InvalidRequestError
from maskworld_envs.traces.rows import as_object, load_json

_HEADERS = ("header.json", "_journal/start.json")  # A run that was killed has only the second.


def inspect_samples(file: IO[bytes], path: Path) -> Iterator[Any]:
    """Yield each sample in a log of its own, as the `.json` format would hold it."""
    if sys.version_info >= (3, 14):  # Inspect compresses with Zstandard.
        import zipfile
    else:
        from backports.zstd import zipfile

    try:
        with zipfile.ZipFile(file) as archive:
            names = list(dict.fromkeys(archive.namelist()))  # A retried sample is written again.
            if not (header_name := next((name for name in _HEADERS if name in names), None)):
                raise InvalidRequestError(f"{path}: this zip file is no Inspect log; unpack it")
            header = as_object(load_json(archive.read(header_name).decode()))
            for name in names:
                if name.startswith("samples/") and name.endswith(".json"):
                    sample = load_json(archive.read(name).decode())
                    yield {"eval": header.get("eval"), "samples": [sample]}
    except InvalidRequestError:
        raise
    except Exception as error:  # Each compression method raises errors of its own.
        raise InvalidRequestError(f"{path}: the zip file is damaged: {error}") from None
