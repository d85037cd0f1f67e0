"""Prepares the interpreter whose memory becomes the base image."""

import asyncio
import gc
import importlib
import io
import site
import sys
import warnings
import zoneinfo

from . import cells, read_file

# Importing one of these costs a cell nothing. Any other module is compiled with the cell's fuel,
# and becomes part of its snapshot.
_PRELOADED = """
    _pylong _strptime base64 bisect calendar collections contextlib copy csv dataclasses datetime
    decimal difflib encodings.ascii encodings.latin_1 enum fractions functools hashlib heapq inspect
    itertools logging math operator pathlib pprint random re statistics string textwrap typing
    unicodedata urllib.parse uuid
"""


def prepare() -> None:
    for name in _PRELOADED.split():
        importlib.import_module(name)
    site.setquit()
    site.sethelper()
    warnings.simplefilter("ignore")  # They would be mixed into what correct code prints.
    vars(asyncio)["new_event_loop"] = vars(asyncio.events)["new_event_loop"] = _EventLoop
    vars(sys.modules["zoneinfo._common"])["load_tzdata"] = _open_time_zone
    # Code uses this as infinity, and the 32-bit value is below a timestamp in milliseconds.
    sys.maxsize = 2**63 - 1
    vars(sys)["_run_cell"] = cells.run_cell
    sys.modules["__main__"] = cells.main_module
    # A collection writes to each object that it visits, which would put them all in a snapshot.
    gc.collect()
    gc.freeze()


def _open_time_zone(key: str) -> io.BytesIO:
    if (content := read_file(f"tzdata/{key}")) is None:
        raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
    return io.BytesIO(content)


class _EventLoop(asyncio.BaseEventLoop):
    """An event loop that needs no sockets. It skips ahead to its next timer instead of waiting."""

    def __init__(self) -> None:
        super().__init__()
        self._selector = self
        self._seconds = 0.0

    def time(self) -> float:
        return self._seconds

    def select(self, timeout: float | None) -> list[object]:
        self._seconds += timeout or 0
        return []

    def _process_events(self, events: object) -> None:
        pass

    def _write_to_self(self) -> None:
        pass
