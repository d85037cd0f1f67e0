"""Recognises a policy's mistakes from the logs, for steps that the model fails to answer."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence

from maskworld_envs.state.actions import Action, read_action, words
from maskworld_envs.tools.runtime.calls import CALL_FORMAT
from maskworld_envs.traces.trace import Trace

_MAX_QUOTED = 100


class Mistakes:
    """This knows which tools, arguments and words the logs accept, and refuses anything else."""

    def __init__(self, traces: Sequence[Trace]) -> None:
        self._forms: dict[str, set[frozenset[str]]] = defaultdict(set)
        """This maps each tool or verb to the sets of argument names that it was accepted with."""
        self._words: set[str] = set()
        refusals, has_sentences = Counter[str](), False
        for step in (step for trace in traces for step in trace.steps):
            action = read_action(step.action)
            has_sentences |= step.accepted and action.template is not None
            if step.accepted:
                self._forms[action.kind].add(frozenset(action.arguments))
                self._words.update(words(step.action), words(step.observation))
            else:
                refusals[step.observation] += 1
        self._takes_calls = not has_sentences
        self._refusal = max(refusals, key=refusals.__getitem__, default="That does not work.")

    def refusal(self, action: Action) -> str | None:
        """Return a refusal if the action is unlike any that the logs accept, and otherwise None."""
        if not self._forms or (problem := self._problem(action)) is None:
            return None
        return json.dumps({"error": problem}) if self._takes_calls else self._refusal

    def _problem(self, action: Action) -> str | None:
        if self._takes_calls and action.template is not None:
            return f"That is no tool call. Write {CALL_FORMAT}"
        if action.kind not in self._forms:
            return f"{action.kind[:_MAX_QUOTED]} is not available."
        forms = self._forms[action.kind]
        if frozenset(action.arguments) not in forms:
            longest = max((sorted(form) for form in forms), key=len)
            return f"Wrong arguments. Use {action.kind}({', '.join(longest)})"
        is_blank = any(value in (None, "", [], {}) for value in action.arguments.values())
        if is_blank or not self._words.issuperset(words(action.text)):
            return f"{action.kind} cannot take these arguments."
        return None
