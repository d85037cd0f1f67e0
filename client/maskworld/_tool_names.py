"""Gives each of a world's tools a name that every provider accepts."""

import hashlib
import re
from collections.abc import Iterable

_MAX_CHARS = 64
_DIGEST_CHARS = 8
# OpenAI allows these characters, and Gemini also restricts the first one.
_ACCEPTED = re.compile(rf"[A-Za-z_][A-Za-z0-9_-]{{0,{_MAX_CHARS - 1}}}")


class ToolNames:
    """A name that providers accept is kept. Any other gets an alias, such as `a_b` for `a.b`."""

    def __init__(self, names: Iterable[str]) -> None:
        names = list(names)
        self._originals = {name: name for name in names if _ACCEPTED.fullmatch(name)}
        self._aliases = dict(self._originals)
        for name in names:
            alias = self.for_provider(name)
            self._aliases[name], self._originals[alias] = alias, name

    def for_provider(self, name: str) -> str:
        """Return the name's alias. A name that the policy made up also gets an accepted one."""
        if name in self._aliases:
            return self._aliases[name]
        alias = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        if not _ACCEPTED.match(alias):
            alias = f"_{alias}"
        if len(alias) <= _MAX_CHARS and alias not in self._originals:
            return alias
        digest = hashlib.sha256(name.encode()).hexdigest()[:_DIGEST_CHARS]
        return f"{alias[: _MAX_CHARS - _DIGEST_CHARS - 1]}_{digest}"

    def for_world(self, alias: str) -> str:
        return self._originals.get(alias, alias)
