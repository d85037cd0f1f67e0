"""The interface that every world implements.

A step has three parts: `prepare` turns a state and an action into a `Turn`, a model fills the
turn's canvas, and `resolve` turns its answer into an `Outcome`. If the outcome has a problem, the
model tries again.

States are immutable, so a fork shares its state and a step that fails half-way leaves nothing
behind. A state is never stored. It is rebuilt from the task, the actions and the model's answers,
so `start`, `prepare` and `resolve` must depend on their arguments alone.

An action that makes several calls has a `Script`. Each of its calls takes those three parts.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from maskworld.actions import ToolCall
from maskworld.wire import FaultKind, Info, Source, Split, Style, Task
from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.text import Canvas, Text, fill

State = TypeVar("State")

STOPPED = "stopped: "
"""How a script's reason starts if a limit stopped it. Its calls stand, and nothing else does."""


@dataclass(frozen=True, slots=True)
class Context:
    """The model's input for one step: the action, and a bounded view of the state.

    The world decides what the view holds. The household shows only the state before the action. A
    tool world also shows the values of the reply, which leaves the model only the wording.
    """

    action: Text
    state: tuple[Text, ...]
    """A line for each record. The record that the reply is likeliest to copy from comes last."""
    style: Style = "canonical"
    noisy: bool = False
    fault: FaultKind | None = None
    directives: str | None = None
    tool: str = ""
    """The called tool's schema. A model that follows instructions gets it in place of all tools."""
    wordings: tuple[str, ...] = ()
    """The canonical form of each possible message, for a model that follows instructions."""

    @classmethod
    def under(
        cls, conditions: Conditions, action: Text, state: tuple[Text, ...], fault: FaultKind | None
    ) -> "Context":
        steering = conditions.steering
        return cls(action, state, steering.style, conditions.noisy(), fault, steering.directives)


@dataclass(frozen=True, slots=True)
class Briefing:
    """The part of the context that is fixed for a task, for models that follow instructions."""

    task: str
    rules: str
    tools: str = ""


class UserPrompt(Protocol):
    """What a chat model needs to word the simulated user's reply."""

    @property
    def system(self) -> str: ...

    @property
    def request(self) -> str: ...

    def pin(self, written: str) -> tuple[str, str] | None:
        """Return the usable part of the model's text and the anchors to add, or else None."""


class JudgePrompt(Protocol):
    """What a chat model needs to turn the agent's message into the call that ends the task."""

    @property
    def system(self) -> str: ...

    @property
    def request(self) -> str: ...

    def call_in(self, written: str) -> ToolCall | None:
        """Return the call that the model's text describes, or None if the task goes on."""


@dataclass(frozen=True, kw_only=True)
class Turn(Generic[State]):
    """A step that waits for the model's answer. Subclass it to add what `resolve` needs."""

    after: State
    """The next state according to the rules."""
    reason: str | None
    """Why the action had no effect, or None if it had one."""
    context: Context | None
    """The model's input. It is None where no model is ever asked, as for `help`."""
    canvas: Canvas
    """What the first attempt pins under `checked`."""
    wording: tuple[Text, ...]
    """What the rules would write in each hole of the canvas. No model is ever shown it."""
    script: "Script[State] | None" = None
    """If set, the server runs it. The rest of the turn is a refusal, for callers that cannot."""
    user_prompt: UserPrompt | None = None
    """Set if the observation is a message from the user, which a user model may word instead."""
    judge_prompt: JudgePrompt | None = None
    """Set if the action is a message that a judge model may replace by a call."""
    source: Source = "rules"
    """Who wrote `rules_text`: the rules, or a recording."""
    is_reproducible: bool = True
    """Whether every release writes the same `rules_text`. It may not if a value is made up."""

    @property
    def rules_text(self) -> str:
        return fill(self.canvas, map("".join, self.wording))


@dataclass(slots=True)
class Outcome(Generic[State]):
    """The result of a turn, given one answer."""

    observation: str
    """What the policy sees."""
    state: State
    """The next state."""
    reason: str | None = None
    """Why the action had no effect, or None if it had one."""
    problem: str | None = None
    """What is wrong with the answer, or None if it passes.

    Under `checked`, an answer with a problem is repaired and its outcome is dropped. Under `free`
    it stands, so the other fields must still be usable.
    """

    @property
    def valid(self) -> bool:
        return self.reason is None


Play = Callable[[State, ToolCall], Awaitable[Outcome[State]]]
"""Makes one of a script's calls from a state, and returns its outcome."""

MadeCalls = Sequence[tuple[ToolCall, Outcome[State]]]
"""The calls that a script has made, each with its outcome."""


class Script(Protocol[State]):
    """An action that makes several calls."""

    async def run(self, play: Play[State]) -> Outcome[State]: ...

    async def replay(
        self, calls: MadeCalls[State], state: State, observation: str
    ) -> Outcome[State]:
        """Rebuild a stored step's outcome. Its `calls` are already made, and have led to `state`.

        The script may add to that state only what is its own, such as a shell's variables.
        """


class World(ABC, Generic[State]):
    """A text environment.

    These methods are all that a world needs. More of them, such as `repair` or `expert_plan`, give
    it the capabilities that `maskworld_server.episodes.capabilities` lists.
    """

    name: str
    description: str
    small_model: str | None = None
    """The shipped model that plays this world by default."""
    own_model: Path | None = None
    """The folder of a model that was trained for this world alone."""
    has_rules: bool = True
    """Whether `Turn.rules_text` is a correct observation, which can replace a model's bad one."""
    can_lose_replies: bool = False
    """Whether the world implements the fault `lost_reply`."""
    reports_failed_checks: bool = False
    """Whether the last `info` of an episode has `failed_checks`."""
    blocks: bool = False
    """Whether `generate`, `start` and `prepare` may wait for other code, and so need threads.

    Such a world must be thread-safe. It may raise `BackendError` if that code fails.
    """

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Ignoring such a method would give wrong states and rewards with no sign of it.
        for name in ("observation", "commit", "refusal"):
            if hasattr(cls, name) and cls.resolve is World.resolve:
                raise TypeError(f"nothing calls `{cls.__name__}.{name}`: do that in `resolve`")

    @abstractmethod
    def generate(self, seed: int, *, split: Split = "train", difficulty: float = 0.5) -> Task:
        """Return an unsolved task with a winning solution. It depends on the arguments alone."""

    def task_to_play(self, seed: int, *, split: Split = "train", difficulty: float = 0.5) -> Task:
        """Return `generate`'s task for a reset. Episodes need no solution, so it may have none."""
        return self.generate(seed, split=split, difficulty=difficulty)

    @abstractmethod
    def start(self, task: Task) -> State:
        """Return the task's first state. Raise `InvalidRequestError` if the task is malformed."""

    @abstractmethod
    def opening(self, state: State) -> str:
        """Return the first observation."""

    @abstractmethod
    def briefing(self, state: State) -> Briefing:
        """Return what a large model is told about this task in every step."""

    @abstractmethod
    def prepare(self, state: State, action: str, conditions: Conditions) -> Turn[State]:
        """Build the model's input for a step. Never raise: a senseless action is a refusal."""

    def resolve(self, turn: Any, answer: str) -> Outcome[State]:
        """Turn a model's answer, or the rules' text, into the step's outcome. Never raise.

        By default the answer is the observation, and the rules alone decide the next state.
        """
        problem = None if turn.context is None else self.check(turn, answer)
        return Outcome(answer, turn.after, turn.reason, problem)

    def check(self, turn: Any, observation: str) -> str | None:
        """Return what is wrong with a model's text, or None. By default only the rules' passes."""
        if self.has_rules and observation != turn.rules_text:
            return "it is not the rules' text"
        return None

    @abstractmethod
    def success(self, state: State) -> bool:
        """Return whether the task's goal holds in this state."""

    def progress(self, state: State) -> float:
        """Return the share of the subgoals that hold in this state."""
        return float(self.success(state))

    def finished(self, state: State) -> bool:
        """Return whether the episode ends here, won or not."""
        return self.success(state)

    def hints(self, state: State, *, opening: bool) -> Info:
        """Return extra keys for `info`, such as `admissible_commands` or `tools`."""
        return {}
