"""Defines a world that exists only as a description, for a chat model to play."""

import logging
import re
from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, Field

from maskworld.errors import InvalidRequestError
from maskworld.wire import Split, Task
from maskworld_envs.core.documents import Document
from maskworld_envs.learned.references.log_statistics import LogStatistics
from maskworld_envs.learned.references.world import ReferencesWorld
from maskworld_envs.learned.rewards import Check, DeclaredGoal
from maskworld_envs.state.tracked import InitialState

_log = logging.getLogger("maskworld")

_UNAUDITED = "Its checks are not audited, since no play is known to win them."

Domain = Literal["mcp", "search", "terminal", "swe", "android", "web", "os"]


class _DomainPrompt(NamedTuple):
    role: str
    action_format: str
    keywords: str
    """This pattern matches the words of a description that suggest the domain."""


_DOMAINS: dict[Domain, _DomainPrompt] = {
    "mcp": _DomainPrompt(
        "a server of tools. Reply with the tool's JSON result, or with its error",
        'a tool call, {"name": "TOOL", "arguments": {...}}',
        r"mcp|api|tools?|service",
    ),
    "search": _DomainPrompt(
        "a search engine. Reply with ranked results (title, address, snippet), or a page's text",
        "`search QUERY` or `open ADDRESS`",
        r"search\w*|encyclop\w+|wiki\w*",
    ),
    "terminal": _DomainPrompt(
        "a Unix shell. Reply with exactly what the command prints",
        "a shell command",
        r"terminal|shell|bash|linux|ssh|command line",
    ),
    "swe": _DomainPrompt(
        "a code repository and its tools. Reply with file contents, diffs or test output",
        "a command that reads, edits or tests the code",
        r"repo\w*|codebase|git|bugs?|software|pull request",
    ),
    "android": _DomainPrompt(
        "an Android phone. Reply with the new screen, as a numbered list of its elements",
        "`tap N`, `type N TEXT`, `swipe DIRECTION`, `open APP`, `back` or `home`",
        r"android|phone|mobile",
    ),
    "web": _DomainPrompt(
        "a web browser. Reply with the page's address and its numbered accessibility tree",
        "`goto ADDRESS`, `click N`, `type N TEXT`, `scroll DIRECTION` or `back`",
        r"web\w*|browser|site|online",
    ),
    "os": _DomainPrompt(
        "a desktop computer. Reply with the open windows and their numbered controls",
        "`click N`, `type TEXT`, `press KEYS` or `launch PROGRAM`",
        r"desktop|operating system|windows|macos|gui",
    ),
}


class PromptedTask(BaseModel):
    model_config = ConfigDict(extra="forbid")

    instruction: str
    checks: list[Check] = []


class PromptedSpec(BaseModel):
    """This is the file that describes a prompted world."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1, 2] = 2
    name: str = Field(pattern=r"^[\w.-]{1,64}$")
    domain: Domain
    description: str = Field(min_length=1)
    tasks: list[PromptedTask] = Field(default=[PromptedTask(instruction="Explore.")], min_length=1)


class PromptedWorld(ReferencesWorld):
    """A chat model plays this world, and sees its earlier replies so that it stays consistent."""

    def __init__(self, spec: PromptedSpec) -> None:
        super().__init__(spec.name, LogStatistics(), {"train": [], "test": []})
        self.spec, self.description = spec, spec.description
        if any(task.checks for task in spec.tasks):
            self.description += f" {_UNAUDITED}"
        else:
            self.description += " It has no check, and gives no reward."

    @classmethod
    def load(cls, path: Path) -> Self:
        document = Document.read_versioned(path)
        spec = document.validated(PromptedSpec)
        for number, task in enumerate(spec.tasks):
            if any(check.accepted is None for check in task.checks):
                problem = (
                    f"{document.locate(('tasks', number, 'checks'))}: only an `accepted` check "
                    "can hold, since a described world has no logged state or solution"
                )
                if not document.is_version_1:
                    raise InvalidRequestError(problem)
                _log.warning("%s", problem)
        if any(task.checks for task in spec.tasks):
            _log.warning("%s: %s", path, _UNAUDITED)
        return cls(spec)

    def generate(self, seed: int, *, split: Split = "train", difficulty: float = 0.5) -> Task:
        number = seed % len(self.spec.tasks)
        task, (role, action, _) = self.spec.tasks[number], _DOMAINS[self.spec.domain]
        rules = (
            f"You play {role}. An action is {action}. This description is true here, even where "
            f"it differs from the real world:\n{self.spec.description}\n"
            "Invent what it leaves open. Never solve the task for the agent."
        )
        return Task(
            id=f"{self.name}-{number}",
            world=self.name,
            instruction=task.instruction,
            state=InitialState(observation=f"An action is {action}.", rules=rules).model_dump(),
            goal=DeclaredGoal(checks=task.checks).model_dump(exclude_none=True),
        )


def is_prompted(path: Path) -> bool:
    """Return whether the file describes a prompted world, and is not a tool world's spec."""
    data = Document.read_versioned(path).data
    return isinstance(data, dict) and "domain" in data and "tools" not in data


def likely_domain(description: str) -> Domain:
    """Return the domain whose keywords the description mentions most often."""

    def mentions(domain: Domain) -> int:
        return len(re.findall(rf"\b(?:{_DOMAINS[domain].keywords})\b", description, re.IGNORECASE))

    return max(_DOMAINS, key=mentions)
