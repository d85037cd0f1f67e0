"""The memory of an interpreter that has just started, and snapshots as differences from it."""

import ctypes
import mmap
from pathlib import Path

import numpy as np
import zstandard
from numpy.typing import NDArray

from maskworld_envs.tools.sandbox.linking import MEMORY_BYTES, OUTPUT_END

_PAGE_BYTES = 4096
_PAGE_COUNT = (MEMORY_BYTES - OUTPUT_END) // _PAGE_BYTES
_MAP_FIXED = 0x10  # It has this value on Linux and on macOS, but `mmap` does not name it.

_mmap = ctypes.CDLL(None, use_errno=True).mmap
_mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_mmap.restype = ctypes.c_void_p

Memory = NDArray[np.uint8]


class Image:
    """A base image. A snapshot lists the pages that differ from it, and holds their XOR with it.

    Most changes are to reference counts, so the XOR is nearly all zeros, and compresses well.
    """

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb")
        content = np.fromfile(self._file, np.uint8)
        self._size = len(content)
        memory = np.zeros(MEMORY_BYTES, np.uint8)
        memory[OUTPUT_END : OUTPUT_END + self._size] = content
        self._pages = _pages(memory)

    def reset(self, memory: Memory) -> None:
        """Map the image into the memory, copy-on-write, and free all that the memory held."""
        _map(memory.ctypes.data, MEMORY_BYTES, mmap.MAP_ANON, -1)
        _map(memory.ctypes.data + OUTPUT_END, self._size, 0, self._file.fileno())

    def snapshot(self, memory: Memory, end: int) -> bytes:
        """Return a snapshot of the memory up to the address `end`."""
        used = _pages(memory)[: (end - OUTPUT_END) // _PAGE_BYTES + 1]
        is_changed = np.zeros(_PAGE_COUNT, np.bool_)
        is_changed[: len(used)] = (used != self._pages[: len(used)]).any(axis=1)
        difference = _pages(memory)[is_changed] ^ self._pages[is_changed]
        compressed = zstandard.compress(is_changed.tobytes() + difference.tobytes(), level=1)
        return bytes(memoryview(compressed))  # The original keeps the room for the worst case.

    def restore(self, memory: Memory, snapshot: bytes) -> None:
        """Apply a snapshot to a memory that has just been reset."""
        content = zstandard.decompress(snapshot)
        is_changed = np.frombuffer(content, np.bool_, count=_PAGE_COUNT)
        difference = np.frombuffer(content, np.uint64, offset=_PAGE_COUNT)
        base = self._pages[is_changed]
        _pages(memory)[is_changed] = base ^ difference.reshape(base.shape)


def image_of(memory: Memory, end: int) -> bytes:
    """Return the content of an image file, for the memory up to the address `end`."""
    whole_pages = (end // mmap.PAGESIZE + 1) * mmap.PAGESIZE
    return memory[OUTPUT_END:whole_pages].tobytes()


def _pages(memory: Memory) -> NDArray[np.uint64]:
    return memory[OUTPUT_END:].view(np.uint64).reshape(_PAGE_COUNT, -1)


def _map(address: int, size: int, flags: int, descriptor: int) -> None:
    protection = mmap.PROT_READ | mmap.PROT_WRITE
    flags |= mmap.MAP_PRIVATE | _MAP_FIXED
    if _mmap(address, size, protection, flags, descriptor, 0) != address:
        raise OSError(ctypes.get_errno(), "could not map the sandbox's memory")
