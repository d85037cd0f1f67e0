"""The checks file, which declares the goals that give reward in a learned world."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from maskworld.errors import InvalidRequestError
from maskworld_envs.core.documents import Document
from maskworld_envs.learned.patterns import BLANK, captures, filled, literal, matches
from maskworld_envs.state.actions import Action, read_action
from maskworld_envs.state.paths import ABSENT, to_text


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Check(_StrictModel):
    """A check is one condition of a goal. Its patterns ignore case, and `*` matches any text."""

    accepted: str | None = Field(default=None, description="An action like this took effect.")
    solution: str | None = Field(default=None, description="So did the log's actions like this.")
    state: str | None = Field(default=None, description="A section, or a path such as `a/b`.")
    has: str | int | float | bool | None = Field(default=None, description="One of its lines.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        given = {name for name, value in self if value is not None}
        if given not in ({"accepted"}, {"solution"}, {"state", "has"}):
            raise ValueError("a check is `accepted`, or `solution`, or `state` with `has`")
        return self

    def holds_in(self, facts: dict[str, Any]) -> bool:
        if self.state is None or (value := _at_path(facts, self.state)) is ABSENT:
            return False
        lines = value.split("\n") if isinstance(value, str) else [to_text(value)]
        pattern = self.has if isinstance(self.has, str) else to_text(self.has)
        return any(matches(pattern, line) for line in lines) or value == self.has


class DeclaredGoal(_StrictModel):
    """This is a task's `goal`: checks that must hold, or a logged episode to replay actions in."""

    checks: list[Check] = Field(default=[], max_length=1000)
    replay: str | None = Field(default=None, description="The id of the episode to replay in.")

    @property
    def rewards(self) -> bool:
        """Return whether the goal can give any reward."""
        return bool(self.checks) or self.replay is not None

    def met_by(self, action: Action) -> set[int]:
        """Return the indices of the `accepted` checks that the action matches."""
        return {n for n, check in enumerate(self.checks) if matches_action(check.accepted, action)}


class GoalRule(_StrictModel):
    """An entry of `goals`, which gives a goal to each task whose instruction matches."""

    task: str = Field(default="*", description="For instructions like this. `{name}` captures.")
    checks: list[Check] = []
    replay: bool = False

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if bool(self.checks) == self.replay:
            raise ValueError("a goal has either `checks` or `replay: true`")
        if invalid := [name for name in BLANK.findall(self.task) if not name.isidentifier()]:
            raise ValueError(f"{{{invalid[0]}}} is no name: start with a letter")
        used = {name for check in self.checks for _, v in check for name in BLANK.findall(str(v))}
        if unknown := used - set(BLANK.findall(self.task)):
            raise ValueError(f"`task` captures no {{{min(unknown)}}}")
        return self


class Rewards(_StrictModel):
    """This is a parsed checks file. A task takes the first goal that matches its instruction."""

    version: Literal[1, 2] = 2
    goals: list[GoalRule] = []

    @classmethod
    def read(cls, path: Path) -> Self:
        return Document.read_versioned(path).validated(cls)

    def require_known(self, sections: set[str]) -> None:
        """Reject a check that reads a section which the logs lack, since it could never hold."""
        paths = (check.state for rule in self.goals for check in rule.checks if check.state)
        for first in (path.partition("/")[0] for path in paths):
            if first not in sections and not BLANK.search(first):
                known = ", ".join(sorted(sections)) or "nothing"
                raise InvalidRequestError(f"a check reads `{first}`, but the state has: {known}")

    def goal(self, episode: str, instruction: str, solution: Sequence[str]) -> DeclaredGoal:
        for rule in self.goals:
            if (values := captures(rule.task, instruction)) is not None:
                checks = [_filled(check, values) for check in rule.checks]
                expanded = [part for check in checks for part in _expanded(check, solution)]
                return DeclaredGoal(checks=expanded, replay=episode if rule.replay else None)
        return DeclaredGoal()


def _at_path(node: Any, path: str) -> Any:
    """Look up a path such as `a/b`. A key may itself contain slashes, as a file name does."""
    if not isinstance(node, dict):
        return ABSENT
    first, slash, rest = path.partition("/")
    if slash and first in node and (value := _at_path(node[first], rest)) is not ABSENT:
        return value
    if path in node or not slash:
        return node.get(path, ABSENT)
    keys = (key for key in node if "/" in key and path.startswith(f"{key}/"))
    values = (_at_path(node[key], path[len(key) + 1 :]) for key in keys)
    return next((value for value in values if value is not ABSENT), ABSENT)


def matches_action(pattern: str | None, action: Action) -> bool:
    """Match a text action by its whole text, and a tool call by its name and given arguments."""
    if pattern is None:
        return False
    if (wanted := read_action(pattern)).template is not None or action.template is not None:
        return matches(pattern, action.text if action.template else action.kind)
    return matches(wanted.kind, action.kind) and all(
        key in action.arguments
        and (
            value == action.arguments[key]
            or matches(to_text(value), to_text(action.arguments[key]))
        )
        for key, value in wanted.arguments.items()
    )


def _filled(check: Check, values: dict[str, str]) -> Check:
    changes = {}
    for name, text in check:
        if name == "state" and text:
            changes[name] = BLANK.sub(lambda blank: values[blank[1]], text)
        elif isinstance(text, str):
            is_call = name != "has" and read_action(BLANK.sub("0", text)).template is None
            changes[name] = filled(text, values, is_json=is_call)
    return check.model_copy(update=changes)


def _expanded(check: Check, solution: Sequence[str]) -> list[Check]:
    """Replace a `solution` check with an `accepted` check for each action that it matches."""
    if check.solution is None:
        return [check]
    wanted = (a for a in dict.fromkeys(solution) if matches_action(check.solution, read_action(a)))
    return [Check(accepted=literal(action)) for action in wanted]
