"""Draws progress bars on standard error, so that standard output can be piped."""

import importlib.util
import itertools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from maskworld_server.terminal import escaping_output, printable

_SECONDS_BETWEEN_LOG_LINES = 10


@contextmanager
def progress_bar(title: str, total: int) -> Iterator[Callable[[int, str], None]]:
    """Yield `show(done, note)`, which draws a bar on a terminal and otherwise logs a few lines."""
    if sys.stderr.isatty() and importlib.util.find_spec("rich"):  # The base install lacks it.
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress, TextColumn

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        note = TextColumn("{task.fields[note]}", markup=False)
        # While a bar shows, Rich takes over the standard streams. It must keep the real one, and
        # what we print must be escaped before Rich reads it.
        console = Console(file=Console(stderr=True).file)
        with Progress(*columns, note, console=console, transient=True) as bar, escaping_output():
            task = bar.add_task(title, total=total, note="")
            yield lambda done, note: bar.update(task, completed=done, note=printable(note))
        return

    last = time.monotonic()

    def log(done: int, note: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LOG_LINES:
            last = time.monotonic()
            print(f"{title}: {done}/{total} {note}", file=sys.stderr, flush=True)

    yield log


@contextmanager
def counting_bar(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield `tick()`, which moves the bar on by one."""
    done = itertools.count(1)
    with progress_bar(title, total) as show:
        yield lambda: show(next(done), "")


@contextmanager
def training_bar(title: str, metric: str) -> Iterator[Callable[[int, float, float], None]]:
    """Yield the `on_step` callback of a training loop. `metric` names the value that it gets."""
    with progress_bar(title, 100) as show:
        yield lambda step, progress, value: show(
            int(100 * progress), f"step {step}, {metric} {value:.3f}"
        )
