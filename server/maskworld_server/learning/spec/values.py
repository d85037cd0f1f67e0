"""Synthesises an expression from its values on examples (programming by example).

The search is top-down: an object, a list or a text is split into parts, and each part is matched
against the terms. The logs show only some records, so a null term does not count against a match.
"""

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from maskworld_envs.learned.spec import conventions
from maskworld_envs.learned.spec.calls import split_text
from maskworld_envs.tools.expressions.evaluator import free_names, parse
from maskworld_envs.tools.spec.functions import PURE
from maskworld_envs.tools.state import Record, as_text
from maskworld_server.learning.predicates import mask_of
from maskworld_server.learning.spec.arithmetic import explain_number
from maskworld_server.learning.spec.atoms import atoms_of
from maskworld_server.learning.spec.conditions import separate
from maskworld_server.learning.spec.matches import MAX_WRONG, Match, branch, is_close, matches_for
from maskworld_server.learning.spec.terms import (
    ITEM,
    Frame,
    Term,
    literal,
    object_source,
    without_source,
)

_MAX_SOURCE = 3000
_MAX_FIXED_ITEMS = 4
_MAX_CHANCE_LENGTH = 4
"""A value of up to this many characters may equal a term by chance."""


class Synthesizer:
    def __init__(self, define: Callable[[str, str], str] | None = None) -> None:
        """Take `define`, which binds a computed number to a name so that conditions can use it."""
        self._define = define

    def explain(self, frame: Frame, targets: Sequence[Any], label: str = "") -> str | None:
        """Return an expression that gives each example's target, or None if none is found.

        `label` is the name of the field that holds the targets. A term of that name is preferred.
        """
        source = self._explain(frame, targets, label) if targets else None
        return source if source and len(source) < _MAX_SOURCE else None

    def _explain(self, frame: Frame, targets: Sequence[Any], label: str) -> str | None:
        matches = matches_for(frame, targets, label)
        best = matches[0] if matches else None
        if all(as_text(target) == as_text(targets[0]) for target in targets):
            if likely := next((m for m in matches if _is_likely_source(m, label)), None):
                return likely.term.source
            is_compound = isinstance(targets[0], dict | list | str)
            return (is_compound and self._by_shape(frame, targets, label)) or literal(targets[0])
        if best and best.is_close and not best.wrong and not best.term.is_given:
            return best.term.source
        if best and best.is_exact:
            return best.term.source
        if best and best.is_close and isinstance(targets[0], dict):
            return best.term.source
        may_have_default = best and best.term.is_given and not best.wrong
        if may_have_default and (source := branch(frame, targets, matches)):
            return source
        source = self._by_shape(frame, targets, label) or branch(frame, targets, matches)
        return source or (best.term.source if best and best.is_close else None)

    def _by_shape(self, frame: Frame, targets: Sequence[Any], label: str) -> str | None:
        """Explain the targets with the method for their type, if they all have one type."""
        kinds = {dict if isinstance(target, dict) else type(target) for target in targets}
        if kinds == {dict}:
            return self._object(frame, targets)
        if kinds == {list}:
            return self._list(frame, targets, label)
        if kinds == {str}:
            return self._text(frame, targets)
        if kinds == {bool}:
            true, false = mask_of(targets), mask_of(not target for target in targets)
            atom = separate(frame, atoms_of(frame, false), true, false, label)
            return f"not ({atom.requirement})" if atom and atom.mask == true else None
        if kinds <= {int, float} and (source := explain_number(frame, targets)):
            return self._define(label, source) if self._define and not frame.is_in_loop else source
        return None

    def _object(self, frame: Frame, targets: Sequence[dict[str, Any]]) -> str | None:
        """Explain objects as another object without some fields, or else field by field."""
        names = list(dict.fromkeys(name for target in targets for name in target))
        for base in (term for term in frame.terms if term.holds(dict, Record)):
            fields = dict.fromkeys(name for value in base.present for name in value)
            hidden = [name for name in fields if name not in names]
            if len(hidden) < len(names):
                rest = [v and {k: v[k] for k in v if k not in hidden} for v in base.values]
                if is_close(rest, targets):
                    return without_source(base.source, hidden)
        if any(len(target) < len(names) for target in targets):
            return self._varying_object(frame, targets)
        parts: dict[str, str] = {}
        for name in names:
            if not (source := self.explain(frame, [target[name] for target in targets], name)):
                return None
            parts[name] = source
        return object_source(parts)

    def _varying_object(self, frame: Frame, targets: Sequence[dict[str, Any]]) -> str | None:
        """Explain objects with one entry whose key varies, as `{k: v}` or `{**base, k: v}`."""
        empty = Term("", [{}] * len(targets))
        for base in (empty, *(term for term in frame.terms if term.holds(dict, Record))):
            entries = list(map(_one_new_entry, base.values, targets))
            if all(entries):
                keys, values = zip(*filter(None, entries), strict=True)
                key = self.explain(frame, keys)
                if key and (value := self.explain(frame, values)):
                    spread = f"**{base.source}, " if base.source else ""
                    return f"{{{spread}{key}: {value}}}"
        return None

    def _list(self, frame: Frame, targets: Sequence[list[Any]], label: str) -> str | None:
        """Explain lists as an edit of another list, a comprehension over one, or item by item."""
        if not any(targets):
            return "[]"
        lists = [term for term in frame.terms if term.holds(list)]
        sizes = list(map(len, targets))
        for old in lists:
            if source := self._edited_list(frame, old, targets, label):
                return source
        items = [item for target in targets for item in target]
        for old in () if frame.is_in_loop else lists:
            if [len(value or ()) for value in old.values] == sizes:
                source = self.explain(frame.each(old), items, label)
                if source == ITEM:
                    return old.source
                if source and ITEM in free_names(parse(source))[0]:
                    return f"[{source} for {ITEM} in {old.source}]"
        if len(set(sizes)) > 1 or sizes[0] > _MAX_FIXED_ITEMS:
            return None
        parts = [self.explain(frame, column, label) for column in zip(*targets, strict=True)]
        return f"[{', '.join(filter(None, parts))}]" if all(parts) else None

    def _edited_list(
        self, frame: Frame, old: Term, targets: Sequence[list[Any]], label: str
    ) -> str | None:
        """Explain the targets as `old` with items appended, or with one item removed."""
        pairs = list(zip(old.values, targets, strict=True))
        if None in old.values or not (any(old.values) or old.label == label):
            return None
        if all(new[: len(items)] == items for items, new in pairs):
            rest = self.explain(frame, [new[len(items) :] for items, new in pairs])
            return rest and f"{old.source} + {rest}"
        gone = [next((item for item in items if item not in new), None) for items, new in pairs]
        kept = [[i for i in items if i != g] for items, g in zip(old.values, gone, strict=True)]
        if None not in gone and kept == list(targets) and (item := self.explain(frame, gone)):
            return f"[y for y in {old.source} if y != {item}]"
        return None

    def _text(self, frame: Frame, targets: Sequence[str]) -> str | None:
        """Explain texts as a template: fixed words with expressions between them."""
        terms = [t for t in frame.terms if t.holds(str) and (t.is_given or len(set(t.present)) > 1)]
        # Only a term that every text quotes can be one of its fields.
        quoted = [t for t in terms if all(map(_quotes, targets, t.values))]
        splits = [split_text(s, [t.values[i] for t in quoted]) for i, s in enumerate(targets)]
        [(fixed, count)] = Counter(tuple(split[::2]) for split in splits).most_common(1)
        if count < (1 - MAX_WRONG) * len(targets) or not "".join(fixed):
            return None
        rows = [index for index, split in enumerate(splits) if tuple(split[::2]) == fixed]
        pieces: list[tuple[str, bool]] = [(fixed[0], False)]
        for slot, words in enumerate(fixed[1:]):
            texts = [splits[row][2 * slot + 1] for row in rows]
            label = "_".join(w for w in conventions.stems(fixed[slot])[-3:] if len(w) > 3)
            source = self._slot(frame.subset(rows), texts, label)
            if source is None:
                return None
            is_field = bool(free_names(parse(source))[0])
            pieces += [(source if is_field else texts[0], is_field), (words, False)]
        return _template_source(pieces)

    def _slot(self, frame: Frame, texts: list[str], label: str) -> str | None:
        """Explain one slot of a template as an argument, a number or any other term."""
        for term in (term for term in frame.terms if term.is_given and term.holds(str, int, float)):
            plain = list(map(operator.eq, map(as_text, term.values), texts))
            floats = [f"{v}.0" == text for v, text in zip(term.values, texts, strict=True)]
            if all(map(operator.or_, plain, floats)):
                as_integer = sum(type(v) is int for v in term.values) - sum(floats)
                return f"float({term.source})" if sum(floats) > as_integer else term.source
        numbers = [PURE["calculate"](text) if text[-1:].isdigit() else None for text in texts]
        if list(map(as_text, numbers)) == texts and (found := self.explain(frame, numbers, label)):
            return found
        if None not in numbers and [f"{number:.2f}" for number in numbers] == texts:
            amount = self.explain(frame, numbers, label)
            return amount and f"money({amount})"
        return self.explain(frame, texts, label)


def _is_likely_source(match: Match, label: str) -> bool:
    """Return whether a term is a likelier source of a constant target than a literal is."""
    term = match.term
    if match.wrong or not match.is_close:
        return False
    is_long = len(as_text(term.present[0])) > _MAX_CHANCE_LENGTH and match.is_exact
    is_new_key = term.source.startswith(conventions.NEW) and conventions.is_id_name(term.label)
    is_new = is_new_key or (is_long and term.source.startswith(conventions.NEW))
    return term.label == label or is_new or (is_long and term.is_given)


def _one_new_entry(old: dict[str, Any] | None, new: dict[str, Any]) -> tuple[str, Any] | None:
    """Return the entry that `new` adds or changes, if that is its only difference from `old`."""
    if old is None or not old.keys() <= new.keys():
        return None
    changed = [(key, value) for key, value in new.items() if key not in old or old[key] != value]
    return changed[0] if len(changed) == 1 else None


def _quotes(text: str, value: str | None) -> bool:
    return bool(value and value in text)


def _template_source(pieces: Sequence[tuple[str, bool]]) -> str:
    """Join (text, is_expression) pieces in an f-string, or with `+` if they would need escapes."""
    if not any(is_field for _, is_field in pieces):
        return repr("".join(text for text, _ in pieces))
    if any(set(text) & set('"\\{}') or not text.isprintable() for text, _ in pieces):
        return " + ".join(f"str({s})" if is_field else repr(s) for s, is_field in pieces if s)
    return 'f"' + "".join(f"{{{s}}}" if is_field else s for s, is_field in pieces) + '"'
