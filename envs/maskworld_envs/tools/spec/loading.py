"""Loads a spec and the files that it includes. Each mistake is reported with its file and line."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from maskworld.errors import InvalidRequestError
from maskworld_envs.core.documents import Document, Place
from maskworld_envs.tools.spec.lint import Mistake, lint
from maskworld_envs.tools.spec.models import Spec

_SECTIONS = {"constants": dict, "collections": dict, "tools": dict, "tasks": dict, "data": list}
_UNION_OPTION = re.compile(r"(?:list|dict)\[.*\]")


@dataclass
class SpecFiles:
    """A spec's files, merged into one document that remembers where each entry came from."""

    main: Document
    merged: dict[str, Any]
    _origins: dict[Place, tuple[Document, Place]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> "SpecFiles":
        main = _mapping(Document.read_versioned(path))
        files = cls(main, dict(main.data))
        names = main.data.get("include")
        for index, name in enumerate(names if isinstance(names, list) else []):
            included = path.parent / str(name)
            if not included.resolve().is_relative_to(path.parent.resolve()):
                raise files.error([(("include", index), "it lies outside the spec's folder")])
            files._include(_mapping(main.read_included(included)))
        return files

    def spec(self, functions: Iterable[str] = ()) -> Spec:
        try:
            spec = Spec.model_validate(self.merged)
        except ValidationError as error:
            mistakes = [(_as_written(e["loc"]), _plain_message(e["msg"])) for e in error.errors()]
            raise self.error(mistakes) from None
        if mistakes := lint(spec, functions):
            raise self.error(mistakes)
        return spec

    def error(self, mistakes: Iterable[Mistake]) -> InvalidRequestError:
        """Return an error that lists the mistakes, each with its file, line and column."""
        lines = []
        for place, message in mistakes:
            document, start = self._origins.get(place[:2], (self.main, place[:2]))
            path = ".".join(map(str, place))
            lines.append(f"{document.locate((*start, *place[2:]))}: {path}: {message}")
        return InvalidRequestError("\n".join(lines))

    def _include(self, document: Document) -> None:
        for section, entries in document.data.items():
            if section.startswith("x-"):
                continue
            kind = _SECTIONS.get(section)
            if not kind or not all(
                isinstance(v, kind) for v in (entries, self.merged.get(section, entries))
            ):
                raise InvalidRequestError(
                    f"{document.locate((section,))}: an included file may add only to the list "
                    "`data` and the mappings `constants`, `collections`, `tools` and `tasks`"
                )
            known = self.merged.get(section, kind())
            for index, name in enumerate(entries):
                if kind is dict and name in known:
                    raise InvalidRequestError(f"{document.locate((section, name))}: it comes twice")
                there, here = (name, name) if kind is dict else (index, len(known) + index)
                self._origins[section, here] = (document, (section, there))
            self.merged[section] = known | entries if kind is dict else known + entries


def _as_written(location: Place) -> Place:
    """Drop the levels that Pydantic adds to a path: a step's kind, or the option of a union."""
    location = tuple(part for part in location if not _UNION_OPTION.fullmatch(str(part)))
    for index, (name, number) in enumerate(itertools.pairwise(location)):
        if name in ("steps", "setup", "data", "on_reset") and isinstance(number, int):
            return location[: index + 2] + location[index + 3 :]
    return location


def _mapping(document: Document) -> Document:
    if not isinstance(document.data, dict):
        raise InvalidRequestError(
            f"{document.path}: not a world spec; `maskworld world init` drafts one"
        )
    document.warn()
    return document


def _plain_message(message: str) -> str:
    return {
        "Extra inputs are not permitted": "no such key",
        "Field required": "this key is missing",
    }.get(message, message.removeprefix("Value error, "))
