"""Runs cells in threads, so that the event loop never waits. Wasmtime releases the GIL."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor

import wasmtime

from maskworld.errors import BackendError
from maskworld_envs.tools.sandbox.linking import NATIVE_STACK_BYTES
from maskworld_envs.tools.sandbox.machine import Cell, Host, Machine, Result, base_image

# A cell keeps its thread while it waits for the host, so there are many more threads than cores.
_threads = ThreadPoolExecutor(max_workers=64, thread_name_prefix="sandbox")
# The host of a waiting cell may run a cell of its own, which must not wait for the same threads.
_blocking_threads = ThreadPoolExecutor(max_workers=64, thread_name_prefix="sandbox-blocking")
_starting_a_thread = threading.Lock()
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

    running = asyncio.wrap_future(_submit(_threads, cell, ask))
    running.add_done_callback(lambda _: requests.put_nowait(None))
    try:
        while (request := await requests.get()) is not None:
            replies.put(await host(request))
    except BaseException:
        replies.put(None)
        running.cancel()
        raise
    return await running


def run_blocking(cell: Cell, host: Host) -> Result:
    """Run the cell, and wait for it. `host` is called in another thread, and must not raise."""
    return _submit(_blocking_threads, cell, host).result()


def _submit(threads: ThreadPoolExecutor, cell: Cell, host: Host) -> Future[Result]:
    # A new thread may start here. The default stack can be smaller than what Wasmtime may use.
    with _starting_a_thread:
        usual_size = threading.stack_size(4 * NATIVE_STACK_BYTES)
        try:
            return threads.submit(_run_in_thread, cell, host)
        finally:
            threading.stack_size(usual_size)


def _run_in_thread(cell: Cell, host: Host) -> Result:
    try:
        machine = _take_machine()
        try:
            return machine.run(cell, host)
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
