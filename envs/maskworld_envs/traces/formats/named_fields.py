"""Reads rows of any shape, given the paths at which the user says their fields are."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld_envs.traces.chat import Chat
from maskworld_envs.traces.events import (
    Event,
    ToolCall,
    ToolReply,
    Utterance,
    parse_call,
    parse_reply,
    text_call,
)
from maskworld_envs.traces.formats import requests
from maskworld_envs.traces.formats.messages import standard_role
from maskworld_envs.traces.rows import (
    LogError,
    Row,
    as_list,
    as_number,
    content_text,
    decode_json,
    first_id,
    fold_key,
    object_list,
)

EPISODE_FIELDS = ("id", "messages", "steps", "instruction", "system", "tools", "reward", "task_id")
STEP_FIELDS = ("tool", "arguments", "action", "observation", "error", "call_id", "role", "content")


class NamedFields:
    """This finds each field by a dotted path, which defaults to the field's own name."""

    def __init__(self, paths: Mapping[str, str]) -> None:
        names = ("episodes", *EPISODE_FIELDS, *STEP_FIELDS)
        if unknown := paths.keys() - set(names):
            raise InvalidRequestError(f"`{min(unknown)}` is no field; name {', '.join(names)}")
        self._paths = paths
        self.unused = dict(paths)
        """No row so far had anything at these paths."""

    @property
    def describes_steps(self) -> bool:
        return not self._paths.keys().isdisjoint(STEP_FIELDS)

    def episodes(self, row: Any) -> list[Any]:
        return as_list(decode_json(self.get(row, "episodes"))) or [row]

    def is_one_step(self, row: Any) -> bool:
        """Tell whether the row is a step in a table, whose rows form episodes by their `id`."""
        if not self.describes_steps or "steps" in self._paths or self.get(row, "steps"):
            return False
        return any(self.get(row, name) for name in ("tool", "action", "observation", "role"))

    def renamed(self, row: Any) -> Any:
        """Copy the episode's fields to the keys under which the other readers look for them."""
        named = {name: self.get(row, name) for name in EPISODE_FIELDS if name in self._paths}
        return row | named if isinstance(row, dict) else row

    def joined(self, steps: list[Any]) -> Row:
        """Make a renamed row of a table's steps. An episode's field may be in any one of them."""
        rows: list[Row] = [self.renamed(step) for step in steps]
        values = {key: value for row in rows for key, value in row.items() if value is not None}
        return rows[0] | values | {"steps": steps}

    def read(self, row: Row, trace_id: str) -> Chat:
        """Read a renamed row whose `steps` hold calls, replies and messages in any mix."""
        steps = object_list(row, "steps")
        if not steps:
            raise LogError(f"it has no steps at `{self._paths.get('steps', 'steps')}`")
        events: list[Event] = []
        if instruction := content_text(row.get("instruction")):
            events.append(Utterance("user", instruction))
        for index, step in enumerate(steps):
            fields = {name: self.get(step, name) for name in STEP_FIELDS}
            events += list(self._step_events(fields, index, events))
        return Chat(
            id=first_id(row, "id") or trace_id,
            events=events,
            tools=requests.tool_definitions(row),
            system_prompt=requests.system_prompt(row),
            task_id=row.get("task_id"),
            reward=as_number(row.get("reward")),
            is_graded="reward" in row,
        )

    def get(self, row: Any, name: str) -> Any:
        if name == "episodes" and name not in self._paths:
            return None
        value = _value_at(row, self._paths.get(name, name))
        if value is not None:
            self.unused.pop(name, None)
        return value

    def _step_events(self, step: Row, index: int, earlier: list[Event]) -> Iterator[Event]:
        role = standard_role(str(step["role"] or ""))
        text = content_text(step["content"])
        counts = Counter(map(type, earlier))
        is_call_open = counts[ToolCall] > counts[ToolReply]
        if self._paths.get("action", "action") == self._paths.get("observation", "observation"):
            # In a chat with a text game, the assistant acts, and the next message is the reply.
            text = content_text(step["action"])
            if role == "assistant":
                step["observation"] = None
            else:
                step |= {"action": None, "observation": text if is_call_open else None}
        is_reply = step["observation"] is not None or bool(step["error"])
        # A reply may repeat its tool's name, but only a call has arguments.
        answers_open_call = is_reply and is_call_open and step["arguments"] is None
        if step["action"] is not None and step["tool"] is None:
            yield text_call(content_text(step["action"]), index)
        elif step["tool"] is not None and not answers_open_call:
            call = {"id": step["call_id"], "name": step["tool"], "arguments": step["arguments"]}
            yield parse_call(call, index)
        elif text and not is_reply:
            yield Utterance(role, text)
        if is_reply:
            reply = {"id": step["call_id"], "name": step["tool"], "error": step["error"]}
            yield parse_reply(reply | {"result": step["observation"]})


def _value_at(value: Any, path: str) -> Any:
    """Follow a dotted path. At a list, a number picks an item, and a key is looked up in each."""
    key, _, rest = path.partition(".")
    match value := decode_json(value):
        case dict():
            fields = {fold_key(name): inner for name, inner in value.items()}
            if not rest or fold_key(path) in fields:  # A table's column may have dots in its name.
                return fields.get(fold_key(path))
            return _value_at(fields.get(fold_key(key)), rest)
        case list() if key.isdecimal():
            item = value[int(key)] if int(key) < len(value) else None
            return _value_at(item, rest) if rest else item
        case list():
            return [found for item in value for found in as_list(_value_at(item, path))] or None
    return None
