"""Reads CPython's WebAssembly build out of the `componentize-py` package.

That package is the Bytecode Alliance's, and has wheels for Linux and macOS. Its extension module
embeds CPython, wasi-libc and the standard library as Zstandard frames. Its own output, a component,
would not do here: a component hides its memory, which snapshots need, and has a random hash seed.
"""

import contextlib
import functools
import importlib.metadata
import importlib.resources
import io
import re
import tarfile
from collections.abc import Mapping
from pathlib import Path

import zstandard

from maskworld.errors import BackendError

VERSION = "0.25.1"
GUEST_PACKAGE = Path(__file__).parent / "guest"

# The frames have no names, but each has the same size in the wheels of every platform.
_SIZES = {"libc": 652_596, "libpython": 9_388_441, "standard library": 12_666_368}


def embedded(name: str) -> bytes:
    """Return `libc` or `libpython` as a shared library, or the `standard library` as a tar."""
    package = importlib.metadata.distribution("componentize-py")
    extension = Path(str(package.locate_file("componentize_py/componentize_py.abi3.so")))
    binary = extension.read_bytes()
    for frame in re.finditer(re.escape(zstandard.FRAME_HEADER), binary):
        with contextlib.suppress(zstandard.ZstdError):  # Other data can look like a header.
            decompressor = zstandard.ZstdDecompressor().decompressobj()
            content = decompressor.decompress(memoryview(binary)[frame.start() :])
            if len(content) == _SIZES[name]:
                return content
    raise BackendError(f"the sandbox needs componentize-py {VERSION}, not {package.version}")


@functools.cache
def files() -> Mapping[str, bytes]:
    """Return all that the sandbox can read: its modules and the time zones, by their paths."""
    with tarfile.open(fileobj=io.BytesIO(embedded("standard library"))) as archive:
        found = {
            member.name: file.read()
            for member in archive
            if member.name.endswith(".py") and (file := archive.extractfile(member))
        }
    for path in GUEST_PACKAGE.glob("*.py"):
        found[f"_sandbox/{path.name}"] = path.read_bytes()
    tzdata = importlib.resources.files("tzdata")
    for zone in (tzdata / "zones").read_text().split():
        found[f"tzdata/{zone}"] = (tzdata / "zoneinfo" / zone).read_bytes()
    return found
