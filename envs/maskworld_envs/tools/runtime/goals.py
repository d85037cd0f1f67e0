"""Decides from the state whether a task is won, and whether anything else was damaged."""

from collections import Counter
from functools import cached_property

from maskworld_envs.tools.answers.comparing import is_same_answer
from maskworld_envs.tools.conversation import Conversation, Dialogue
from maskworld_envs.tools.expressions.budget import Budget
from maskworld_envs.tools.expressions.errors import TooMuchWorkError
from maskworld_envs.tools.expressions.evaluator import ExpressionError, Functions
from maskworld_envs.tools.runtime.changes import Change, Review, changes_in, review
from maskworld_envs.tools.runtime.interpreter import Interpreter
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.tools.state import Allowance, ToolState

_MAX_STRAY_CHANGES = 20


class Judge:
    """Evaluates the goal of one state. All its work draws on one budget.

    A policy can make an expression fail, by storing a value of the wrong type or a great many
    records. That is its mistake and no outage, so such a check is false.
    """

    def __init__(
        self, spec: Spec, state: ToolState, functions: Functions, budget: Budget | None = None
    ) -> None:
        """If a `budget` is given and runs out, `TooMuchWorkError` is raised, for another try."""
        self.failures: dict[str, str] = {}
        """This holds the error of each expression that failed."""
        self._may_give_up = budget is not None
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
            unwanted = map(self._described, self._review.unwanted)
            return next(unwanted, None)
        used: Counter[int] = Counter()
        for change in changes_in(self._state):
            self._interpreter.names["it"] = change.record
            self._interpreter.budget.grant_passes([change.record])
            for number, allowance in enumerate(self._state.goal.allow):
                is_used_up = allowance.most is not None and used[number] >= allowance.most
                if not is_used_up and self._permits(allowance, change):
                    used[number] += 1
                    break
            else:
                return self._described(change)
        return None

    @cached_property
    def _review(self) -> Review:
        state, goal = self._state, self._state.goal
        made = [] if state.finished or not goal.changes else changes_in(state)
        if len(made) <= len(goal.changes) + _MAX_STRAY_CHANGES:
            return review(state)
        # It is far from a win. Comparing every change at every step would take quadratic time.
        subgoals = len(goal.changes) + bool(goal.lookup)
        return Review([False] * subgoals, [""] * subgoals, made[-1:])

    def _described(self, change: Change) -> str:
        record = change.record
        return f"{self._interpreter.noun(record.collection)} {record.key} was {change.kind}d"

    def _permits(self, allowance: Allowance, change: Change) -> bool:
        if (allowance.change, allowance.collection) != (change.kind, change.record.collection):
            return False
        updated = change.fields if change.kind == "update" else {}
        if allowance.fields is not None and not updated.keys() <= set(allowance.fields):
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
            if self._may_give_up and isinstance(error, TooMuchWorkError):
                raise
            self.failures[check] = str(error)
            return False
