"""The `World` interface.

A step has three parts: `prepare` turns a state and an action into a `Turn`, a model fills the
turn's canvas, and `resolve` turns its answer into an `Outcome`. If the outcome has a problem, the
model tries again on the canvas from `repair`.

States are immutable, so a fork shares its state and a step that fails half-way leaves nothing
behind. A state is never stored. It is rebuilt from the task, the actions and the model's answers,
so `start`, `prepare` and `resolve` must depend on their arguments alone.

An action that makes several calls has a `Script`. Each of its calls takes those three parts.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from maskworld.actions import ToolCall
from maskworld.errors import InvalidRequestError
from maskworld.wire import FaultKind, Info, Source, Split, Steering, Style, Task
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
    """One line a record. The record that the reply is likeliest to copy from comes last."""
    style: Style = "canonical"
    noisy: bool = False
    fault: FaultKind | None = None
    directives: str | None = None
    tool: str = ""
    """The called tool's schema. A model that follows instructions gets it in place of all tools."""
    wordings: tuple[str, ...] = ()
    """For a model that follows instructions: the canonical form of each possible message."""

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
        """The usable part of the model's text, and the anchors to add. None if there is none."""


@dataclass(frozen=True, kw_only=True)
class Turn(Generic[State]):
    """A step that waits for the model's answer. Subclass it to add what `resolve` needs."""

    after: State
    """The next state according to the rules."""
    reason: str | None
    """Why the action had no effect, or None if it had one."""
    context: Context | None
    """None where no model is ever asked, as for `help`."""
    canvas: Canvas
    """What the first attempt pins under `checked`."""
    wording: tuple[Text, ...]
    """What the rules would write in each hole of the canvas. No model is ever shown it."""
    script: "Script[State] | None" = None
    """If set, the server runs it. The rest of the turn is a refusal, for callers that cannot."""
    user_prompt: UserPrompt | None = None
    """Set if the observation is a message from the user, which a user model may word instead."""
    source: Source = "rules"
    """Where `rules_text` comes from."""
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
"""Takes one call of a script, from a state."""

MadeCalls = Sequence[tuple[ToolCall, Outcome[State]]]
"""The calls that a script has made, each with its outcome."""


class Script(Protocol[State]):
    """An action that makes several calls."""

    async def run(self, play: Play[State], *, replaying: bool = False) -> Outcome[State]: ...

    async def replay(
        self, calls: MadeCalls[State], state: State, observation: str
    ) -> Outcome[State]:
        """Rebuild a stored step's outcome. Its `calls` are already made, and have led to `state`.

        The script may add to that state only what is its own, such as a shell's variables.
        """


class World(ABC, Generic[State]):
    """A text environment.

    Implement the abstract methods, and either `resolve` or the hooks that its default calls.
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
    """Whether it implements the fault `lost_reply`."""
    reports_failed_checks: bool = False
    """Whether the last `info` of an episode has `failed_checks`."""

    @abstractmethod
    def generate(self, seed: int, *, split: Split = "train", difficulty: float = 0.5) -> Task:
        """An unsolved task with a winning solution: a function of the arguments alone."""

    @abstractmethod
    def start(self, task: Task) -> State:
        """The task's first state. Raises `InvalidRequestError` if the task is malformed."""

    def with_shell(self, state: State) -> State:
        """The first state of an episode whose actions are Python."""
        raise InvalidRequestError(
            f"only tool worlds take Python actions, and `{self.name}` is none"
        )

    @abstractmethod
    def opening(self, state: State) -> str:
        """The first observation."""

    @abstractmethod
    def briefing(self, state: State) -> Briefing: ...

    @abstractmethod
    def prepare(self, state: State, action: str, conditions: Conditions) -> Turn[State]:
        """Builds the model's input for a step. Never raises: a senseless action is a refusal."""

    def resolve(self, turn: Any, answer: str) -> Outcome[State]:
        """Turns a model's answer, or the rules' text, into the step's outcome. Never raises.

        The default calls the hooks `check`, `observation`, `commit` and `refusal`. If `check`
        rejects the answer, the other three are not called.
        """
        problem = None if turn.context is None else self.check(turn, answer)
        if problem is not None:
            return Outcome(answer, turn.after, turn.reason, problem)
        return _call_hooks(self, turn, answer, None)

    def repair(self, turn: Any) -> Canvas:
        """The canvas for another attempt after a problem, with the facts pinned."""
        canvas: Canvas = turn.canvas
        return canvas

    def last_resort(self, turn: Any) -> str | None:
        """Without rules: an answer that refuses a mistaken action, if the model gives none.

        None makes the step an error, which is right where the model is at fault.
        """
        return None

    def check(self, turn: Any, observation: str) -> str | None:
        """Hook for `Outcome.problem`. By default, only the rules' own text passes."""
        if self.has_rules and observation != turn.rules_text:
            return "it is not the rules' text"
        return None

    def observation(self, turn: Any, answer: str) -> str:
        """Hook for `Outcome.observation`, for answers that hold more than the policy may see."""
        return answer

    def commit(self, turn: Any, observation: str) -> State:
        """Hook for `Outcome.state`. It may store invented values, but none that a goal reads."""
        after: State = turn.after
        return after

    def refusal(self, turn: Any, answer: str) -> str | None:
        """Hook for `Outcome.reason`."""
        reason: str | None = turn.reason
        return reason

    def audit(self, state: State) -> Callable[[], State] | None:
        """Slow work, if any, to run in a thread before `success` sees a new state."""
        return None

    @abstractmethod
    def success(self, state: State) -> bool: ...

    def progress(self, state: State) -> float:
        """The share of subgoals that hold in this state."""
        return float(self.success(state))

    def finished(self, state: State) -> bool:
        """Whether the episode ends here, won or not."""
        return self.success(state)

    def hints(self, state: State, *, opening: bool) -> Info:
        """Extra keys for `info`, such as `admissible_commands` or `tools`."""
        return {}

    def expert_plan(self, state: State) -> list[str]:
        """Actions that win from this state. Empty if it is won, or if none are found."""
        raise InvalidRequestError(f"the world `{self.name}` has no expert")

    def failed_checks(self, state: State) -> list[str]:
        """Why this state does not win, for people. It is shown only once the episode is over."""
        return []

    def facts(self, state: State) -> dict[str, str]:
        """The state as a person would want it shown, by name. It holds no goal."""
        return {}

    def snapshot(self, state: State, previous: State) -> object:
        """The state as JSON data, for a world that users can edit. It may omit what `previous` has.

        A digest of it is stored with each step, so a replay shows whether an edit has changed the
        state. A change to its form therefore ends every live episode.
        """
        return None

    def tool_names(self) -> frozenset[str]:
        """The tools or verbs that steering may inject a fault into."""
        return frozenset()

    def cannot_follow(self, steering: Steering) -> str | None:
        """Why this world's small model cannot be steered like that, or None if it can."""
        return None

    def practice(self, seed: int) -> Iterator[Turn[State]]:
        """Turns of one generated training episode, near misses and steering included."""
        raise InvalidRequestError(f"the world `{self.name}` generates no training data")


def accept(
    world: World[State], turn: Turn[State], answer: str, *, check: bool = False
) -> Outcome[State]:
    """`resolve` for an answer that stands in any case: the rules' text, or a model's under `free`.

    It differs only for a world that is written with hooks. There, all three hooks run even on a
    bad answer, and `check`, which is the costly one, runs only on request.
    """
    if type(world).resolve is not World.resolve:
        return world.resolve(turn, answer)
    return _call_hooks(world, turn, answer, world.check(turn, answer) if check else None)


def _call_hooks(
    world: World[State], turn: Turn[State], answer: str, problem: str | None
) -> Outcome[State]:
    state = world.commit(turn, answer)
    return Outcome(world.observation(turn, answer), state, world.refusal(turn, answer), problem)
