"""Decides from the state whether a task is won, and whether anything else was damaged."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from maskworld.errors import InvalidRequestError
from maskworld_envs.tools.answers.comparing import is_same_answer
from maskworld_envs.tools.conversation import Conversation, Dialogue
from maskworld_envs.tools.expressions.budget import Budget
from maskworld_envs.tools.expressions.errors import TooMuchWorkError
from maskworld_envs.tools.expressions.evaluator import ExpressionError, Functions
from maskworld_envs.tools.runtime.changes import Review, review
from maskworld_envs.tools.runtime.interpreter import Interpreter
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import Allowance, Record, ToolState


class JudgingError(InvalidRequestError):
    """A goal's expression failed, so the state is neither won nor lost.

    A policy can see the message in mid-episode, so only `detail` quotes the expression.
    """

    def __init__(self, check: str, cause: ExpressionError) -> None:
        self.ran_out = isinstance(cause, TooMuchWorkError)
        self.detail = f"the task's check `{check}` cannot be judged: {cause}"
        why = cause if self.ran_out else "an expression failed"
        super().__init__(f"the task cannot be judged: {why}. The server's log names the check")


class Judge:
    """Evaluates the goal of one state. All its work draws on one budget."""

    def __init__(
        self, spec: Spec, state: ToolState, functions: Functions, budget: Budget | None = None
    ) -> None:
        self._state, self._is_strict = state, spec.strict_judging
        self._interpreter = Interpreter(spec, state, functions, budget or Budget.for_judging())
        self._interpreter.names.update(state.goal.values, before=None, calls=list(state.calls))
        dialogue = state.dialogue or Dialogue(Conversation())
        self._interpreter.names.setdefault("refused_tools", sorted(dialogue.refused_tools))
        if state.goal.mentions("before"):
            before = {name: list(records.values()) for name, records in state.before.items()}
            self._interpreter.names["before"] = before
            for name in filter(state.goal.mentions, before):
                self._interpreter.budget.grant_passes(before[name])

    def subgoals(self) -> list[bool]:
        """Return which are met: the checks, the changes, the lookup, the answer and the status."""
        goal, state = self._state.goal, self._state
        met = [*map(self._holds, goal.checks), *self._review.met]
        if goal.answer is not None:
            turns = state.dialogue.conversation.turns if state.dialogue else []
            question = "\n".join([state.instruction, *(turn.text for turn in turns)])
            met.append(is_same_answer(state.answer, goal.answer, question))
        if goal.decline:
            met.append(state.declined)
        return met

    def damage(self) -> str | None:
        """Describe the first change that the goal does not allow, or return None."""
        if self._is_strict and (harm := self._state.harm or self._undone_creation()):
            return harm
        if self._state.goal.changes:
            unwanted = (self._described(c.record, c.kind) for c in self._review.unwanted)
            return next(unwanted, None)
        used: Counter[int] = Counter()
        for change, record, fields in changes(self._state):
            self._interpreter.names["it"] = record
            self._interpreter.budget.grant_passes([record])
            for number, allowance in enumerate(self._state.goal.allow):
                is_used_up = allowance.most is not None and used[number] >= allowance.most
                if not is_used_up and self._permits(allowance, change, record, fields):
                    used[number] += 1
                    break
            else:
                return self._described(record, change)
        return None

    @cached_property
    def _review(self) -> Review:
        return review(self._state)

    def _described(self, record: Record, change: str) -> str:
        return f"{self._interpreter.noun(record.collection)} {record.key} was {change}d"

    def _permits(self, allowance: Allowance, change: str, record: Record, fields: set[str]) -> bool:
        if (allowance.change, allowance.collection) != (change, record.collection):
            return False
        if allowance.fields is not None and not fields <= set(allowance.fields):
            return False
        return allowance.where is None or self._holds(allowance.where)

    def _undone_creation(self) -> str | None:
        """Describe a record that was created and then deleted, which no diff shows."""
        state = self._state
        for name, key in sorted(state.deleted):
            if key not in state.before[name] and (name, key) not in state.presumed:
                return f"{self._interpreter.noun(name)} {key} was created, and then deleted"
        return None

    def _holds(self, check: str) -> bool:
        try:
            return self._interpreter.evaluator.holds(check)
        except ExpressionError as error:
            raise JudgingError(check, error) from None


def changes(state: ToolState) -> Iterator[tuple[str, Record, set[str]]]:
    """Yield each change since the first state: its kind, its record, and the updated fields.

    The record is the old one, except for a creation.
    """
    for name, now in state.records.items():
        if now is (then := state.before[name]):
            continue
        for key, old in then.items():
            if key not in now:
                yield "delete", old, set()
            elif now[key] is old:
                continue
            elif fields := {f for f in (*old, *now[key]) if old.get(f) != now[key].get(f)}:
                yield "update", old, fields
        for key, new in now.items():
            if key not in then and (name, key) not in state.presumed:
                yield "create", new, set()
    # What an open collection made up on a read was there all along, so only changes to it count.
    for (name, key), old in state.presumed.items():
        if key not in state.records[name]:
            yield "delete", old, set()
        elif fields := {f for f, value in state.records[name][key].items() if old.get(f) != value}:
            yield "update", old, fields
