"""The method's own files in a world's folder.

spec.yaml      the tools, with a comment for each guess and gap; edit it at any time
records.json   the collections and their records, which spec.yaml includes; edit it at any time
logged.json    what belongs to single episodes: their own records, new keys and recorded replies
"""

import json
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict

from maskworld.files import replacing
from maskworld_envs.core.yaml_syntax import Dumper
from maskworld_envs.learned.spec.json_style import JsonStyle
from maskworld_envs.learned.spec.recordings import Recording
from maskworld_envs.tools.state import as_json

SPEC, RECORDS, LOGGED = "spec.yaml", "records.json", "logged.json"

Rows = dict[str, list[dict[str, Any]]]

_WIDTH = 100
_HEADER = """\
# Induced from logs, and verified by replaying them. `serve` reads this file, so edits take effect.
# "Guess" marks what the logs neither show nor contradict. "Gap" marks what no step explains.
# docs/reference/world-specs.md explains the format.
"""


class Logged(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    version: Literal[1] = 1
    json_style: JsonStyle = JsonStyle()
    starts: dict[str, Rows] = {}
    """This holds each task's records by fingerprint, unless the logs agree on one database."""
    new_ids: dict[str, dict[str, list[int | str]]] = {}
    """This holds the keys of new records by episode and collection, if no pattern gives them."""
    recordings: list[Recording] = []
    guessed_effects: list[str] = []
    """These are the writes whose effect no logged read shows."""


def write_files(
    folder: Path, spec: Mapping[str, Any], comments: Mapping[str, Sequence[str]], logged: Logged
) -> None:
    """Write the three files. `comments` holds the lines to put above each tool."""
    texts = {
        SPEC: _spec_text(spec, comments),
        RECORDS: _records_text(spec["collections"]),
        LOGGED: logged.model_dump_json(exclude_defaults=False) + "\n",
    }
    for name, text in texts.items():
        with replacing(folder / name) as file:
            file.write(text)


def tool_text(name: str, tool: Mapping[str, Any]) -> str:
    return _dump({name: _shaped(tool)})


def _spec_text(spec: Mapping[str, Any], comments: Mapping[str, Sequence[str]]) -> str:
    head = {key: value for key, value in spec.items() if key not in ("collections", "tools")}
    parts = [_HEADER + _dump(head) + f"include: [{RECORDS}]\n\ntools:"]
    for name, tool in spec["tools"].items():
        lines = [
            line
            for comment in comments.get(name, ())
            for line in textwrap.wrap(_printable(comment), _WIDTH - 4, subsequent_indent="  ")
        ]
        text = "".join(f"# {line}\n" for line in lines) + tool_text(name, tool)
        parts.append("".join(f"  {line}\n" for line in text.split("\n")[:-1]))
    return "\n".join(parts)


def _printable(text: str) -> str:
    """Logged text must not end the comment that quotes it."""
    return "".join(character if character.isprintable() else " " for character in text)


def _records_text(collections: Mapping[str, Mapping[str, Any]]) -> str:
    """Return the collections as JSON, with one record on each line."""
    entries = []
    for name, collection in collections.items():
        settings = json.dumps({k: v for k, v in collection.items() if k != "records"})[:-1]
        rows = ",".join(f"\n    {as_json(row)}" for row in collection.get("records", ()))
        entries.append(f'  {json.dumps(name)}: {settings}, "records": [{rows}\n  ]}}')
    return '{"collections": {\n' + ",\n".join(entries) + "\n}}\n"


class _OneLine(dict[str, Any]):
    """A mapping to write in flow style."""


class _SpecDumper(Dumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def choose_scalar_style(self) -> str:
        """Expressions hold single quotes, which YAML would double inside its own."""
        style: str = super().choose_scalar_style()
        event: Any = self.event
        return '"' if style == "'" and set(event.value) & set("'\n") else style


_SpecDumper.add_representer(
    _OneLine, lambda dumper, data: dumper.represent_mapping("tag:yaml.org,2002:map", data, True)
)


def _shaped(value: Any, depth: int = 0) -> Any:
    """Put each short mapping on one line."""
    if isinstance(value, list):
        return [_shaped(item, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    if depth == 0 and "steps" in value:
        value = value | {"steps": list(map(_in_reading_order, value["steps"]))}
    if depth and len(as_json(value)) < _WIDTH - 2 * depth - 8:
        return _OneLine(value)
    return {key: _shaped(item, depth + 1) for key, item in value.items()}


def _in_reading_order(step: dict[str, Any]) -> dict[str, Any]:
    """Put the loop and the guard first, then what the step does, then its result and its error."""
    ranks = {"each": 0, "if": 1, "as": 3, "about": 4, "error": 4, "reply": 4}
    return dict(sorted(step.items(), key=lambda entry: ranks.get(entry[0], 2)))


def _dump(value: Any) -> str:
    text: str = yaml.dump(
        value, Dumper=_SpecDumper, sort_keys=False, allow_unicode=True, width=10**6
    )
    return text
