"""Runs cells in threads, so that the event loop never waits. Wasmtime releases the GIL."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor

import wasmtime

from maskworld.errors import BackendError
from maskworld_envs.tools.sandbox.linking import NATIVE_STACK_BYTES
from maskworld_envs.tools.sandbox.machine import Cell, LimitError, Machine, Result, base_image

# A cell keeps its thread while it waits for the host, so there are many more threads than cores.
_threads = ThreadPoolExecutor(max_workers=64, thread_name_prefix="sandbox")
_idle_machines: list[Machine] = []
_taking_a_machine = threading.Lock()


async def run(cell: Cell, host: Callable[[str], Awaitable[str]]) -> Result:
    """Run the cell, whose `call_host` is answered by `host` in the caller's own task.

    Raises `LimitError` for what the code did, and `BackendError` if the sandbox cannot start. If
    `host` raises, the code is stopped and the exception passes on.
    """
    loop = asyncio.get_running_loop()
    requests: asyncio.Queue[str | None] = asyncio.Queue()
    replies: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def ask(request: str) -> str | None:
        try:
            loop.call_soon_threadsafe(requests.put_nowait, request)
        except RuntimeError:  # The loop has closed.
            return None
        return replies.get()

    # A new thread may start here. The default stack can be smaller than what Wasmtime may use.
    usual_size = threading.stack_size(4 * NATIVE_STACK_BYTES)
    try:
        running = loop.run_in_executor(_threads, _run_in_thread, cell, ask)
    finally:
        threading.stack_size(usual_size)
    running.add_done_callback(lambda _: requests.put_nowait(None))
    try:
        while (request := await requests.get()) is not None:
            replies.put(await host(request))
    except LimitError as limit:
        replies.put(None)
        try:
            await running
        except LimitError as stopped:
            limit.printed = stopped.printed
        raise
    except BaseException:
        replies.put(None)
        running.cancel()
        raise
    return await running


def _run_in_thread(cell: Cell, ask: Callable[[str], str | None]) -> Result:
    try:
        machine = _take_machine()
        try:
            return machine.run(cell, ask)
        finally:
            _idle_machines.append(machine)
    except (OSError, wasmtime.WasmtimeError) as error:
        raise BackendError(f"the sandbox failed: {error}") from error


def _take_machine() -> Machine:
    """Return an idle machine, or else a new one. The first caller builds what they all share."""
    with _taking_a_machine:
        base_image()
        with contextlib.suppress(IndexError):
            return _idle_machines.pop()
        return Machine()
