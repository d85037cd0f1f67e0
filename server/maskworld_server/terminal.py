"""What a command prints: errors as one line, and users' text with control characters escaped."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

from maskworld.errors import MaskworldError

_MODULES_OF_EXTRAS = {
    "server": "babel faker fastapi fastapi_offline filelock httpx2 ijson jinja2 jsonschema "
    "matplotlib nltk openai prometheus_client psutil pyarrow regex rich rouge_score rstr "
    "safetensors torch transformers uvicorn wasmtime yaml zstandard",
    "finetune": "accelerate peft",
    "metrics": "mauve",
    "ray": "ray",
    "redis": "redis",
}
_EXTRAS = {name: extra for extra, names in _MODULES_OF_EXTRAS.items() for name in names.split()}

# C0 and C1 controls but for tabs and line ends, bidirectional overrides, and lone surrogates.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!\n)"
)


def printable(text: str) -> str:
    """Escape control characters, in JSON's notation so that JSON stays valid."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


class _EscapingStream:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        # Rich writes here instead, to keep its colours. Pass what it shows through `printable`.
        self.rich_proxied_file = getattr(stream, "rich_proxied_file", stream)

    def write(self, text: str) -> int:
        body = text.removeprefix("\r")  # Libraries' progress bars start each update with one.
        self._stream.write(text[: len(text) - len(body)] + printable(body))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def escaping_output() -> Iterator[None]:
    """Pass everything that is printed or logged inside this block through `printable`."""
    out, errors = (cast(TextIO, _EscapingStream(stream)) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(errors):
        yield


@contextmanager
def errors_as_messages() -> Iterator[None]:
    """Exit with a one-line message, and no traceback, on an error that the user can mend."""
    try:
        yield
    except (MaskworldError, OSError) as error:
        sys.exit(printable(f"error: {error}"))
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get((error.name or "").partition(".")[0])) is None:
            raise
        sys.exit(f"error: this needs {error.name}: install maskworld with its `{extra}` extra")
    except KeyboardInterrupt:
        sys.exit(130)
