"""Reads traces as episodes of calls, and tells the errors among their replies from the results.

An error is known by the log's own flag, by conventional keys and words, or by its shape: a
sentence from a tool that otherwise returns data, or a rare sentence from one that acknowledges.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import SLOT, Call, ToolEpisode, by_tool, calls_of, leaves
from maskworld_envs.learned.spec.labelled import read_labelled
from maskworld_envs.learned.spec.yaml_replies import yaml_value
from maskworld_envs.tools.state import as_text
from maskworld_envs.traces.trace import Trace

_MAX_MESSAGE = 300
_LEADING = 24
"""An error word among a text's first characters outweighs any other evidence."""
_HTTP_ERRORS = range(400, 600)
_MIN_SHARED_WORDS = 0.6


def read_episodes(traces: Sequence[Trace]) -> list[ToolEpisode]:
    episodes = [ToolEpisode(trace, list(calls_of(trace))) for trace in traces]
    tools = by_tool(episodes)
    uses_yaml = any(call.notation == "yaml" for calls in tools.values() for call in calls)
    for calls in tools.values():
        if uses_yaml:
            _read_flat_yaml(calls)
        read_labelled(calls)
    for name, calls in tools.items():
        for call in calls:
            if call.error or _reads_as_error(call.reply):
                call.error = call.template(message_in(call.reply))
        _mark_by_shape(name, [call for call in calls if call.error is None])
    return episodes


def message_in(error: Any) -> str:
    """Return the sentence in an error reply."""
    if isinstance(error, dict):
        for key in (*conventions.ERROR_KEYS, *conventions.MESSAGE_KEYS):
            if error.get(key):
                return message_in(error[key])
    texts = (leaf for leaf in leaves(error) if isinstance(leaf, str))
    return max(texts, key=len, default=as_text(error))


def _read_flat_yaml(calls: Sequence[Call]) -> None:
    """Read one tool's `name: value` lines as YAML, unless some of them are not YAML."""
    texts = [c for c in calls if c.notation == "text" and not _reads_as_error(c.text[:_LEADING])]
    has_several_fields = any(len(yaml_value(call.text) or ()) > 1 for call in texts)
    if has_several_fields and all(yaml_value(call.text) for call in texts):
        for call in texts:
            call.reply, call.notation = yaml_value(call.text), "yaml"


def _reads_as_error(reply: Any) -> bool:
    if isinstance(reply, dict):
        has_failed = any(reply.get(key) is False for key in ("ok", "success"))
        # In a record, a `status` of "failed" is only data.
        is_bare = not any(map(conventions.is_id_name, reply.keys() - {"code"}))
        has_failed |= is_bare and reply.get("status") in ("error", "failed", *_HTTP_ERRORS)
        return has_failed or any(reply.get(key) for key in conventions.ERROR_KEYS)
    found = conventions.ERROR.search(reply[:_MAX_MESSAGE]) if isinstance(reply, str) else None
    if found is None:
        return False
    is_message = len(reply) < _MAX_MESSAGE and not conventions.SUCCESS.search(reply)
    return is_message or found.start() < _LEADING


def _is_sentence(value: Any) -> bool:
    return isinstance(value, str) and " " in value.strip() and len(value) < _MAX_MESSAGE


def _mark_by_shape(tool: str, calls: Sequence[Call]) -> None:
    """Mark the sentences that stand out from a tool's other replies, as errors or empty lists."""
    sentences = {call: call.template(call.reply) for call in calls if _is_sentence(call.reply)}
    data = [
        call.reply
        for call in calls
        if not isinstance(call.reply, str)
        or (" " not in call.reply.strip() and SLOT in call.template(call.reply))
    ]
    if not sentences:
        return
    counts = Counter(template for call, template in sentences.items() if any(call.args.values()))
    usual = max(counts, key=counts.__getitem__, default=None)
    is_read = conventions.verb_of(tool) == "read"
    if data and (is_read or 3 * len(data) >= len(sentences)):
        never_empty = all(isinstance(reply, list) and reply for reply in data)
        for call, template in sentences.items():
            if conventions.NO_RESULTS.search(template) or (never_empty and template == usual):
                call.is_empty = True
            elif not conventions.SUCCESS.search(template):
                call.error = template
    elif usual and not is_read and 2 * counts[usual] > len(calls):
        for call, template in sentences.items():
            if not _are_alike(template, usual) and not conventions.SUCCESS.search(template):
                call.error = template


def _are_alike(first: str, second: str) -> bool:
    words, others = set(first.split()), set(second.split())
    return len(words & others) >= _MIN_SHARED_WORDS * min(len(words), len(others))
