"""Runs one cell at a time in an instance of CPython, and enforces the limits."""

import datetime
import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import wasmtime

from maskworld_envs.tools.sandbox import distribution, linking
from maskworld_envs.tools.sandbox.cache import cached
from maskworld_envs.tools.sandbox.image import Image, image_of
from maskworld_envs.tools.sandbox.linking import MB, MEMORY_BYTES, OUTPUT_BASE, OUTPUT_END

_OUT_OF_FUEL = "TimeoutError: the code ran for too long"
_OUT_OF_MEMORY = (
    f"MemoryError: the code used more than {MEMORY_BYTES // MB} MB, or printed more than "
    f"{(OUTPUT_END - OUTPUT_BASE) // MB} MB"
)
_CRASHED = "RuntimeError: the code crashed the interpreter"
# The code pays for the host's work on its messages.
_FUEL_PER_MESSAGE = 1_000_000
_FUEL_PER_MESSAGE_BYTE = 100
_CONFIG = {
    "allocator": 3,  # This is plain malloc, because `system.wat` can wipe what that has freed.
    "buffered_stdio": 0,  # Nothing has to be flushed at the end of a run.
    "hash_seed": 0,
    "use_hash_seed": 1,
    "module_search_paths_set": 1,
    "pathconfig_warnings": 0,
    "site_import": 0,
    "utf8_mode": 1,
}


class Limits(NamedTuple):
    fuel: int = 20_000_000_000
    """A run may take this many WebAssembly instructions."""
    snapshot_bytes: int = 2 * MB


class Cell(NamedTuple):
    """A cell is a piece of code, with all that it depends on apart from the host's replies."""

    code: str
    snapshot: bytes = b""
    """The run starts from this snapshot, or from a new interpreter if it is empty."""
    setup: str = ""
    """This code runs first. It is given `variables`, which is the globals of `code`, and
    `call_host`, which is a function from text to text."""
    now: datetime.datetime = datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC)
    seed: int = 0
    limits: Limits = Limits()
    takes_snapshot: bool = True
    """If this is false, the result's snapshot is empty, which saves a pass over the memory."""


class Result(NamedTuple):
    snapshot: bytes
    printed: str
    frames: str
    """If the code raised, these are its own frames in the traceback."""
    error: str
    """If the code raised, this is the exception's type and message. Otherwise it is empty."""


class LimitError(Exception):
    """The code was stopped at a limit, so there is no snapshot."""


Host = Callable[[str], str | None]
"""A host answers a call of `call_host`. None stops the code."""


class Machine:
    """An instance of CPython. Its memory is reset to the base image around each run."""

    def __init__(self) -> None:
        self._instance = linking.Instance({"send": self._send, "receive": self._receive})
        self._store = self._instance.store
        memory = self._instance.export("memory")
        self._memory = np.frombuffer(memory.get_buffer_ptr(self._store), np.uint8)
        self._files = distribution.files()
        self._host: Host = lambda _: None
        self._unread = self._last_message = b""

    def run(self, cell: Cell, host: Host) -> Result:
        """Run the cell, blocking the thread. Raises `LimitError`."""
        image = base_image()
        image.reset(self._memory)
        if cell.snapshot:
            image.restore(self._memory, cell.snapshot)
        self._host = host
        try:
            frames, error = self._execute(cell)
            if not cell.takes_snapshot:
                return Result(b"", self._printed(), frames, error)
            snapshot = image.snapshot(self._memory, self._wipe_free_memory())
            if len(snapshot) > cell.limits.snapshot_bytes:
                size = cell.limits.snapshot_bytes / MB
                raise LimitError(f"MemoryError: the variables take more than {size:g} MB")
            return Result(snapshot, self._printed(), frames, error)
        finally:
            self._host, self._unread, self._last_message = lambda _: None, b"", b""
            image.reset(self._memory)

    def boot(self) -> bytes:
        """Start CPython in a new machine, and return the base image."""
        self._instance.run_constructors()
        # CPython starts in two phases. Between them it gets an importer that needs no files.
        self._initialize_python(_CONFIG | {"_init_main": 0})
        importer = self._files["_sandbox/__init__.py"]
        self._run_trusted(
            "import sys\n"
            "package = sys.modules['_sandbox'] = type(sys)('_sandbox')\n"
            "package.__path__ = []\n"
            f"exec({importer!r}, vars(package))\n"
            "sys.meta_path.append(package.HostImporter())"
        )
        self._initialize_python(_CONFIG)
        self._run_trusted("__import__('_sandbox.startup').startup.prepare()")
        self._instance.call("seal_heap")
        return image_of(self._memory, self._wipe_free_memory())

    def _execute(self, cell: Cell) -> tuple[str, str]:
        """Run the guest's `run_cell`, and return its report: the frames and the error."""
        call = self._instance.call
        self._unread = json.dumps([cell.setup, cell.code, cell.seed]).encode()
        self._store.set_fuel(cell.limits.fuel)
        self._instance.export("__stack_pointer").set_value(self._store, linking.STACK_END)
        try:
            call("begin_run", int(cell.now.timestamp()), cell.seed % (1 << 63))
            call("PyObject_CallNoArgs", call("PySys_GetObject", self._c_string("_run_cell")))
        except (wasmtime.Trap, wasmtime.WasmtimeError) as trap:
            # No crash is an outage, or else code that causes one would be a way out of a loss.
            if self._instance.export("is_out_of_memory").value(self._store):
                raise LimitError(_OUT_OF_MEMORY) from trap
            raise LimitError(_CRASHED if self._store.get_fuel() else _OUT_OF_FUEL) from trap
        # The code can break the guest's Python, so the report may be missing or malformed.
        if not self._last_message.startswith(b"report:"):
            raise LimitError(_CRASHED)
        report = self._last_message.removeprefix(b"report:").decode(errors="replace")
        frames, _, error = report.partition("\0")
        return frames, error

    def _wipe_free_memory(self) -> int:
        self._store.set_fuel(Limits().fuel)
        try:
            return int(self._instance.call("wipe_free_memory"))
        except wasmtime.Trap:
            raise LimitError(_CRASHED) from None

    def _printed(self) -> str:
        size = self._instance.export("printed").value(self._store)
        return self._memory[OUTPUT_BASE : OUTPUT_BASE + size].tobytes().decode(errors="replace")

    # Wasmtime hands an exception in a callback to whichever thread asks first, so the next two
    # must not raise. They stop the code by taking its fuel.

    def _send(self, address: int, size: int) -> None:
        self._last_message = self._memory[address : address + size].tobytes()
        kind, _, text = self._last_message.decode(errors="replace").partition(":")
        self._pay(_FUEL_PER_MESSAGE + _FUEL_PER_MESSAGE_BYTE * len(self._last_message))
        self._unread = b""
        if kind == "file":
            self._unread = self._files.get(text, b"\0")
        elif kind == "call" and self._store.get_fuel():
            if (reply := self._host(text)) is None:
                self._store.set_fuel(0)
            else:
                self._unread = reply.encode(errors="replace")

    def _receive(self, address: int, size: int) -> int:
        self._pay(_FUEL_PER_MESSAGE)
        target = self._memory[address : address + size][: len(self._unread)]
        target[:] = np.frombuffer(self._unread, np.uint8, count=len(target))
        self._unread = self._unread[len(target) :]
        return len(target)

    def _pay(self, fuel: int) -> None:
        self._store.set_fuel(max(0, self._store.get_fuel() - fuel))

    def _initialize_python(self, options: dict[str, int]) -> None:
        call = self._instance.call
        config = call("PyInitConfig_Create")
        for name, value in options.items():
            call("PyInitConfig_SetInt", config, self._c_string(name), value)
        if call("Py_InitializeFromInitConfig", config):
            raise RuntimeError(f"CPython did not start: {self._printed()}")

    def _run_trusted(self, code: str) -> None:
        if self._instance.call("PyRun_SimpleString", self._c_string(code)):
            raise RuntimeError(f"CPython did not start: {self._printed()}")

    def _c_string(self, text: str) -> int:
        """Write the text at the far end of the output buffer, and return its address."""
        encoded = np.frombuffer(text.encode() + b"\0", np.uint8)
        self._memory[OUTPUT_END - len(encoded) : OUTPUT_END] = encoded
        return OUTPUT_END - len(encoded)


@functools.cache
def base_image() -> Image:
    """Return the image, which is built again whenever a file of this package changes."""
    folder = Path(__file__).parent
    sources = sorted([*folder.rglob("*.py"), linking.SYSTEM_SOURCE])
    key = b"".join(path.read_bytes() for path in sources)
    return cached("image", key, lambda: Machine().boot(), Image)
