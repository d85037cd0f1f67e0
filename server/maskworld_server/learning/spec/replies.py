"""Induces a tool's reply. What no expression explains is left as a hole in its output schema."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from maskworld_envs.learned.spec import conventions
from maskworld_envs.tools.expressions.source import field_source
from maskworld_envs.tools.rendering.response_template import SAMPLES
from maskworld_envs.tools.state import Record, as_text
from maskworld_server.learning.spec.catalog import KEY, VALUE
from maskworld_server.learning.spec.matches import MAX_WRONG, Match
from maskworld_server.learning.spec.program import Program, Step, names_in
from maskworld_server.learning.spec.searches import Search
from maskworld_server.learning.spec.terms import (
    BoundCall,
    Frame,
    Term,
    literal,
    object_source,
    without_source,
)
from maskworld_server.learning.spec.values import Synthesizer
from maskworld_server.learning.spec.wording import reworded

_MAX_SAMPLES = 6
_MIN_CALLS_FOR_A_CONSTANT = 3
_MIN_SAME_FIELDS = 0.7
_MIN_SHOWN_FIELDS = 0.6
_MIN_EXACT_TOTALS = 1 / 3
"""A total is too low wherever a match is unseen, so it need only be exact this often."""
_MAX_PHRASE = 40
_NOTHING: dict[type, Any] = {str: "(unknown)", list: [], dict: {}}
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


class _Part(NamedTuple):
    """A reply or one of its fields, split into what is explained and what is not."""

    reply: Any
    """This is an expression, a mapping of the fields that have one, or None."""
    holes: Step = {}  # noqa: RUF012
    """This is a schema for what `reply` lacks."""


def induce_reply(program: Program, examples: list[BoundCall], search: Search | None) -> Step:
    """Return the reply's keys in the tool's spec: `reply`, `output`, `plain` and `notation`.

    The examples must hold the names and the records as they are after the tool's steps.
    """
    sites = program.catalog.sites.get(program.tool.name, ())
    if program.subjects and any(site.shape == "value" for site in sites):
        name, is_text = program.subjects[0], any(e.call.notation == "text" for e in examples)
        program.definitions[name]["where"] = f"{VALUE!r} in it"  # Some may only have been listed.
        return {"reply": field_source(name, VALUE), "plain": is_text}
    empty = Counter(example.call.text for example in examples if example.call.is_empty)
    examples = [example for example in examples if not example.call.is_empty] or examples
    texts = [example for example in examples if example.call.notation == "text"]
    is_text = 2 * len(texts) > len(examples)
    examples = texts if is_text else [e for e in examples if e not in texts]
    if is_text and program.is_write:
        examples = _usual_wording(texts)
    if search:  # A wrong filter is no reason to give up on the reply's shape.
        examples = [example for example in examples if _shows_same(search, example)] or examples

    frame, builder = program.frame(examples), _Builder(program, search)
    targets = [example.call.reply for example in examples]
    reply, holes = builder.explain(frame, targets, "")
    style: Step = {}
    if is_text:
        style["plain"] = True
    elif notations := [e.call.notation for e in examples if e.call.notation != "json"]:
        style["notation"] = max(notations, key=notations.count)  # An empty list reads as JSON.
    if holes:
        # Without `properties` or `allOf`, a schema would be read as a list of fields.
        output = holes if "properties" in holes else {"allOf": [holes], SAMPLES: holes[SAMPLES]}
        return {"output": output} | ({} if reply is None else {"reply": reply}) | style
    if empty and search:
        [(sentence, _)] = empty.most_common(1)
        return {"reply": f"{_as_source(reply)} if shown else {sentence!r}", "plain": True} | style
    return {"reply": reply} | style


def guess_reply(
    program: Program, programs: Mapping[str, Program], replies: Mapping[str, Step]
) -> Step:
    """Guess the reply of a tool that no log shows succeeding.

    A write acknowledges as another write does, so `Task updated.` gives `Task deleted.` Failing
    that, a tool shows the record that it is about. Any other reply is left open.
    """
    program.notes.guesses.append("its reply, since no logged call succeeded")
    created = [step["as"] for step in program.effects if "as" in step]
    for other in programs.values() if program.is_write and not created else ():
        reply = replies[other.tool.name]
        if other.is_write and "reply" in reply and "output" not in reply and not names_in(reply):
            source, words = _as_source(reply["reply"]), _words_for(other, program)
            return reply | reworded({"reply": source}, words)
    noun = conventions.noun_of(program.tool.name)
    subjects = (name for name in program.subjects if program.is_write or name == noun)
    return next(({"reply": name} for name in (*created, *subjects)), {})


def _words_for(model: Program, program: Program) -> dict[str, str]:
    """Map the noun and the verb of one tool's name, such as `task` and `updated`, to another's."""
    old, new = model.tool.name, program.tool.name
    pairs = [(conventions.noun_of(old), conventions.noun_of(new))]
    if (theirs := conventions.verb_in(old)) and (own := conventions.verb_in(new)):
        pairs.append((conventions.past_tense(theirs), conventions.past_tense(own)))
    return {before.replace("_", " "): after.replace("_", " ") for before, after in pairs}


def _shows_same(search: Search, example: BoundCall) -> bool:
    """Return whether the induced search lists the same records as the logged reply."""
    logged = [record.key for record in search.site.records(example.call)]
    return logged == [record.key for record in example.names.get("shown") or ()]


def _usual_wording(examples: list[BoundCall]) -> list[BoundCall]:
    """Keep the examples with the commonest wording, if at least half have it."""
    wordings = [example.call.template(example.call.text) for example in examples]
    [(usual, count)] = Counter(wordings).most_common(1)
    if 2 * count < len(examples):
        return examples
    return [e for e, wording in zip(examples, wordings, strict=True) if wording == usual]


def _as_source(reply: Any) -> str:
    if isinstance(reply, dict):
        return object_source({name: _as_source(part) for name, part in reply.items()})
    return str(reply)


class _Builder:
    """Explains a reply from the top down, so that holes are as small as possible."""

    def __init__(self, program: Program, search: Search | None) -> None:
        self._program, self._search = program, search

    def explain(self, frame: Frame, targets: Sequence[Any], label: str) -> _Part:
        """Explain the targets as a search result, a record or an expression.

        Failing that, explain an object field by field, and leave anything else as a hole.
        """
        if source := self._from_search(frame, targets):
            return _Part(source)
        are_objects = all(isinstance(target, dict) and target for target in targets)
        if are_objects and (record := _record_shown(frame, targets)):
            return self._record(frame, targets, record)
        source = Synthesizer().explain(frame, targets, label)
        if source and not self._is_coincidence(source, targets):
            is_assembled = are_objects and source.startswith("{'") and source != literal(targets[0])
            return self._fields(frame, targets, {}) if is_assembled else _Part(source)
        if are_objects and _usual_fields(targets):
            return self._fields(frame, targets, {})
        if source := self._shown_records(targets):
            return _Part(source)
        return self._hole(targets, label)

    def _is_coincidence(self, source: str, targets: Sequence[Any]) -> bool:
        """Return whether a read's reply may be constant only because it was called so rarely."""
        is_constant = source == literal(targets[0]) and bool(targets[0])
        takes_arguments = not self._program.is_write and bool(self._program.tool.properties)
        return is_constant and takes_arguments and len(targets) < _MIN_CALLS_FOR_A_CONSTANT

    def _record(self, frame: Frame, targets: Sequence[dict[str, Any]], record: Term) -> _Part:
        """Read a shown record from the state, even where a missing effect makes the two differ."""
        pairs = [(v, t) for v, t in zip(record.values, targets, strict=True) if v and len(v) > 1]
        stored = dict.fromkeys(name for value, _ in pairs for name in value)
        usual = _usual_fields(targets)
        absent = [n for n in usual if 2 * sum(n in value for value, _ in pairs) < len(pairs)]
        if absent:
            known = {n: field_source(record.source, n) for n in usual if n not in absent}
            return self._fields(frame, targets, known)
        hidden = [name for name in stored if not any(name in target for target in targets)]
        return _Part(without_source(record.source, hidden))

    def _fields(self, frame: Frame, targets: Sequence[Any], known: dict[str, str]) -> _Part:
        parts = {}
        for name in _usual_fields(targets):
            rows = [index for index, target in enumerate(targets) if name in target]
            if name in known:
                parts[name] = _Part(known[name])
            else:
                parts[name] = self.explain(
                    frame.subset(rows), [targets[r][name] for r in rows], name
                )
        reply = {name: part.reply for name, part in parts.items() if part.reply is not None}
        if not any(part.holes for part in parts.values()):
            return _Part(reply)
        properties = {name: part.holes for name, part in parts.items()}
        return _Part(reply, {"type": "object", "properties": properties})

    def _shown_records(self, targets: Sequence[Any]) -> str | None:
        """List the search's results, even where the logs disagree on some of their values."""
        if self._search is None or not all(isinstance(target, list) for target in targets):
            return None
        fields = self._search.site.entity.fields
        rows = [row for target in targets for row in target]
        if not rows or not all(isinstance(r, dict) and r.keys() <= fields.keys() for r in rows):
            return None
        hidden = [name for name in fields if not any(name in row for row in rows)]
        return f"[{without_source('x', hidden)} for x in shown]" if hidden else "shown"

    def _hole(self, targets: Sequence[Any], label: str) -> _Part:
        """Leave the targets unexplained: note the gap, and list values that may stand in for them.

        What only one call was told is no stand-in, since it would contradict another's arguments.
        """
        self._program.notes.gaps.append(f"the reply's `{label}`" if label else "the reply")
        counts = Counter(map(as_text, targets))
        samples: list[Any] = [
            target
            for text, target in {as_text(target): target for target in targets}.items()
            if isinstance(target, int | float)
            or (isinstance(target, str) and counts[text] > 1 and len(text) <= _MAX_PHRASE)
            or (label and isinstance(target, str) and " " not in text)
        ]
        samples = samples[:_MAX_SAMPLES] or [_NOTHING.get(type(targets[0]))]
        kind, *others = {_TYPES.get(type(sample)) for sample in samples}
        return _Part(None, ({"type": kind} if kind and not others else {}) | {SAMPLES: samples})

    def _from_search(self, frame: Frame, targets: Sequence[Any]) -> str | None:
        """Explain the targets by the search: its results, a count, or whether more pages follow."""
        if self._search is None:
            return None
        key = field_source("first(shown)", self._search.site.entity.key)
        forms = ["shown", f"{{x.{KEY}: x.{VALUE} for x in shown}}", key]
        if self._search.limit and len(set(map(as_text, targets))) > 1:
            forms += ["len(found)", "len(shown)", "(shown != [] and found[-1:] != shown[-1:])"]
        matches = [Match.of(frame.term(form), targets) for form in forms]
        best = max(matches, key=lambda match: match.right.bit_count())
        if any(term.is_given and term.values == list(targets) for term in frame.terms):
            return None
        return best.term.source if best.is_close or _undercounts(best, targets) else None


def _undercounts(match: Match, targets: Sequence[Any]) -> bool:
    """Return whether `len(found)` errs only by being too low, as it does if records are unseen."""
    if match.term.source != "len(found)" or not all(type(target) is int for target in targets):
        return False
    too_high = sum(value > target for value, target in zip(match.term.values, targets, strict=True))
    is_often_exact = match.right.bit_count() > _MIN_EXACT_TOTALS * len(targets)
    return is_often_exact and too_high <= MAX_WRONG * len(targets)


def _usual_fields(targets: Sequence[dict[str, Any]]) -> list[str]:
    """Return the fields that more than half of the targets have."""
    counts = Counter(name for target in targets for name in target)
    return [name for name, count in counts.items() if 2 * count > len(targets)]


def _record_shown(frame: Frame, targets: Sequence[dict[str, Any]]) -> Term | None:
    """Return the named record that the targets mostly equal, field by field."""
    for term in (t for t in frame.terms if t.holds(Record) and t.source.isidentifier()):
        pairs = [(v, t) for v, t in zip(term.values, targets, strict=True) if v and len(v) > 1]
        same = sum(name in v and v[name] == t[name] for v, t in pairs for name in t)
        shown = sum(name in t for v, t in pairs for name in v)
        is_same = same >= _MIN_SAME_FIELDS * sum(len(target) for _, target in pairs)
        if pairs and is_same and shown >= _MIN_SHOWN_FIELDS * sum(len(v) for v, _ in pairs):
            return term
    return None
