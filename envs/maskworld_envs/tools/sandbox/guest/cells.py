"""Runs the cell that the host has sent, and reports how it ended."""

import gc
import itertools
import linecache
import random
import sys
import traceback
import types
from json import loads

from . import receive, send

_FILE_PREFIX = "<python-input"
_MAX_FRAMES = 8
_MAX_LINE_CHARS = 200

main_module = types.ModuleType("__main__")
_cell_numbers = itertools.count()


def run_cell() -> None:
    setup, code, seed = loads(receive())
    number = next(_cell_numbers)
    if number == 0:
        random.seed(seed)
    # Each cell has a file name of its own, so a traceback finds the lines of earlier cells.
    file_name = f"{_FILE_PREFIX}-{number}>"
    linecache.cache[file_name] = (len(code), None, code.split("\n"), file_name)
    variables = vars(main_module)
    report = ""
    try:
        exec(setup, {"variables": variables, "call_host": _call_host})
        exec(compile(code, file_name, "exec"), variables)
    except BaseException as error:
        is_clean_exit = isinstance(error, SystemExit) and not error.code
        report = "" if is_clean_exit else _describe(error)
    sys.settrace(None)
    gc.collect()
    send("report", report)


def _call_host(text: str) -> str:
    send("call", text)
    return receive().decode()


def _describe(error: BaseException) -> str:
    """Return the code's own frames and then the error, with a null character between them."""
    summary = traceback.TracebackException.from_exception(error, lookup_lines=False)
    own = [frame for frame in summary.stack if frame.filename.startswith(_FILE_PREFIX)]
    frames = [_frame(frame.lineno, frame.name, frame.line) for frame in own[-_MAX_FRAMES:]]
    if isinstance(error, SyntaxError) and not own:
        frames = [_frame(error.lineno or 1, "<module>", error.text)]
        message = f"{type(error).__name__}: {error.msg}"
    else:
        message = "".join(summary.format_exception_only()).removesuffix("\n")
    return "".join(frames) + "\0" + message


def _frame(number: int | None, function: str, line: str | None) -> str:
    shown = (line or "").strip()[:_MAX_LINE_CHARS]
    return f'  File "{_FILE_PREFIX}>", line {number}, in {function}\n    {shown}\n'
