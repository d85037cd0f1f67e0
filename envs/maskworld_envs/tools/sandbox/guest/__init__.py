"""The code that runs inside the sandbox, where this package is called `_sandbox`.

This module runs before the standard library can be imported, so it uses only built-in modules.
"""

import posix
import sys

_HOST_DESCRIPTOR = 3
_CHUNK_BYTES = 1 << 16
_NO_SUCH_FILE = b"\0"


def send(kind: str, text: str) -> None:
    posix.write(_HOST_DESCRIPTOR, f"{kind}:{text}".encode(errors="replace"))


def receive() -> bytes:
    chunks = [posix.read(_HOST_DESCRIPTOR, _CHUNK_BYTES)]
    while len(chunks[-1]) == _CHUNK_BYTES:
        chunks.append(posix.read(_HOST_DESCRIPTOR, _CHUNK_BYTES))
    return b"".join(chunks)


def read_file(path: str) -> bytes | None:
    """Return one of the files in the host's `distribution.files`, or None."""
    send("file", path)
    content = receive()
    return None if content == _NO_SUCH_FILE else content


class HostImporter:
    """A finder and loader that gets the source of modules from the host."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        stem = name.replace(".", "/")
        for origin in (f"{stem}/__init__.py", f"{stem}.py"):
            if read_file(origin) is not None:
                is_package = origin.endswith("/__init__.py")
                spec = sys.modules["_frozen_importlib"].ModuleSpec(
                    name, self, origin=origin, is_package=is_package
                )
                spec.has_location = True
                return spec
        return None

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: object) -> None:
        path = vars(module)["__file__"]
        exec(compile(read_file(path) or b"", path, "exec"), vars(module))
