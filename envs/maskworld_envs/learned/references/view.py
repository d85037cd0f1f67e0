"""Builds the model's view of the state, whose size is bounded however long the episode is."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from maskworld_envs.core.text import Name, Text
from maskworld_envs.learned.references.answers import mark
from maskworld_envs.learned.references.edits import indented_block
from maskworld_envs.state.actions import Action, words
from maskworld_envs.state.entities import TextEntity, entries
from maskworld_envs.state.entity_linking import EntityLink, link_entities
from maskworld_envs.state.paths import ABSENT, Lookup, leaves, to_text
from maskworld_envs.state.tracked import TrackedState, scene_key

_TOKEN = re.compile(r"⟦[^⟦⟧]*⟧|\w+")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
_SENTENCE_END = re.compile(r"(?<=[.!?]) (?=[A-Z])")
_MAX_PLAIN_CHARS = 12_000


class View(NamedTuple):
    """A view is the model's input, and the text that each reference in its answer stands for."""

    action: Text
    state: tuple[Text, ...]
    references: dict[str, str]


def plain_view(state: TrackedState, action: Action) -> View:
    """Show a large model the state and the latest steps as plain text, up to a limit."""
    facts = [
        line
        for path, value in leaves(state.facts)
        for line in (
            [f"{path[0]}:", *value.rstrip().split("\n")]
            if path[0] in state.sections
            else [f"{'/'.join(path)} = {json.dumps(value, ensure_ascii=False)}"]
        )
    ]
    memory = [f"Earlier: {past.action.text} -> {past.reply}" for past in state.memory.values()]
    if (action.text, True) not in state.memory and (reply := state.reply_to(action)):
        memory.append(f"In the log: {action.text} -> {reply}")
    opening = [] if state.sections else [state.start.observation]
    lines = [*_truncated([*opening, *facts]), *reversed(_truncated(memory[::-1]))]
    return View((Name(action.text),), tuple((Name(line),) for line in lines if line), {})


def compact_view(state: TrackedState, action: Action, lookups: Sequence[Lookup]) -> View:
    """Show a small model a few words about each entity that the action names, and references."""
    sections = state.sections or _remembered_sections(state)
    links, references = link_entities(action, sections), dict[str, str]()
    lines: list[Text] = []
    if action.template is None:
        argument_words = [w for key, v in action.arguments.items() for w in (key, *_summary(v))]
        head = (action.kind, *argument_words[:40])
    else:
        head = tuple(mark(f"word {w}") if w in action.arguments else w for w in action.template)
        for key, argument in action.arguments.items():
            references |= _references(key, argument, links.get(key))
        lines += (
            (*_describe_argument(key, action, links, state.sections), *_past_verbs(state, argument))
            for key, argument in action.arguments.items()
        )
        references |= _section_references(state)

    known = state.known_values(action)
    for lookup in lookups:
        if (value := lookup.value(known, action.arguments)) is not ABSENT:
            references[str(lookup)] = to_text(value)
    if lookups:
        lines.append(tuple(_describe_lookups(lookups, references, action)))
    if not state.sections and (again := state.reply_to(action)) is not None:
        references["again"] = again
        lines.append((mark("again"), *words(again[:200])[:3]))
    lines.append(tuple(_describe_history(state, action)))
    return View(head[:48], tuple(lines), references)


def _truncated(lines: list[str]) -> list[str]:
    kept, room = [], _MAX_PLAIN_CHARS
    for line in lines:
        if room > 0:
            kept.append(line[:room])
        room -= len(line)
    return kept


def _remembered_sections(state: TrackedState) -> dict[str, str]:
    """Build sections from past replies, one sentence a line, for logs with no text state."""
    replies = [past.reply for past in reversed(list(state.memory.values())) if past.accepted]
    texts = {
        "latest": replies[:1],
        "earlier": replies[1:],
        "opening": [state.start.observation],
    }
    return {name: _SENTENCE_END.sub("\n", "\n".join(text)) for name, text in texts.items()}


def _references(key: str, argument: str, found: EntityLink | None) -> dict[str, str]:
    """Return the references to one argument, and to parts of the entity that it names."""
    if found is None:
        return {f"word {key}": argument}
    entity, spans = found.entity, entries(found.entity.text)
    pieces = {
        "name": entity.name,
        "word": argument,
        "thing": entity.text,
        "line": entity.line,
        "holder": TextEntity(entity.line, "").name,
        "rest": " ".join(
            word for word in argument.split() if word.lower() not in words(entity.name)
        ),
        "list": entity.text[spans[0][0] : spans[-1][1]] if spans else "",
        "rows": "\n\t".join(entity.contents),
        "number": next(iter(_NUMBER.findall(entity.text[len(entity.head) :])), ""),
    }
    return {f"{role} {key}": text for role, text in pieces.items() if text}


def _section_references(state: TrackedState) -> dict[str, str]:
    references = {"task": state.instruction}
    for name, text in state.sections.items():
        lines = text.split("\n")
        references[f"all {name}"] = text.strip()
        references[f"rows {name}"] = "\n".join(lines[n] for n in indented_block(lines)).strip()
    return references


def _describe_argument(
    key: str, action: Action, links: dict[str, EntityLink], sections: dict[str, str]
) -> Text:
    typed = words(action.arguments[key][:200])
    headers = (set(words(scene_key("", text)[1])) for text in sections.values())
    line = [mark(f"word {key}"), *typed[:5]]
    if any(set(typed) <= header for header in headers):
        line.append("here")
    if (found := links.get(key)) is None:
        return (*line, "<absent>")
    entity, name = found.entity, found.entity.name
    line += [f"<{found.match}>", f"<{found.section}>"]
    if found.ambiguous:
        line.append("<rivals>")
    line += [
        f"<with {k}>" for k, other in links.items() if k != key and other.entity.line == entity.line
    ]
    if found.match != "exact":
        line += words(name)[:4]
    own = entity.text.replace("⟦", "")
    line += _TOKEN.findall(own.replace(name, mark("name")) if name else own)[1:15]
    if entity.text != entity.line:
        line += ["<in>", *words(entity.line)[:4]]
    return tuple(line)


def _past_verbs(state: TrackedState, argument: str) -> list[str]:
    """Return tags for the last two kinds of action that took effect on the same entity."""
    past_actions = (past.action for past in state.memory.values() if past.accepted)
    kinds = [
        p.kind
        for p in past_actions
        if any(f"{v} ".startswith(f"{argument} ") for v in p.arguments.values())
    ]
    return [f"<was {kind}>" for kind in list(dict.fromkeys(reversed(kinds)))[:2]]


def _describe_lookups(
    lookups: Sequence[Lookup], found: dict[str, str], action: Action
) -> Iterator[str]:
    arguments = {to_text(value): key for key, value in action.arguments.items()}
    for lookup in lookups:
        value = found.get(str(lookup))
        if value is None:
            yield f"<no {lookup}>"
        elif lookup.path[0] != "call":
            yield mark(str(lookup))
            yield from [f"<is {arguments[value]}>"] if value in arguments else _summary(value)[:2]


def _describe_history(state: TrackedState, action: Action) -> Iterator[str]:
    """Describe the last step and, if the state has no text, the kinds of action before it."""
    yield "<after>"
    if (last := state.last) is None:
        return
    yield from (last.action.kind, *words(last.reply[:200])[:2])
    if not state.sections:
        keys = {to_text(value): key for key, value in action.arguments.items()}
        for kind, entry in list(state.latest.items())[:-7:-1]:
            yield f"<{kind}>"
            shared = (keys.get(to_text(value)) for value in entry["call"].values())
            yield from (f"<is {key}>" for key in list(filter(None, shared))[:2])


def _summary(value: Any) -> list[str]:
    text = value if isinstance(value, str) else to_text(value)
    return [text] if len(text) <= 24 and "⟦" not in text else words(text[:200])[:3]
