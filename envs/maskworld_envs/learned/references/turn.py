"""Defines the state, turn and outcome of a `references` world."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from maskworld.wire import FaultKind
from maskworld_envs.core.world import Outcome
from maskworld_envs.discovery.facts import Value
from maskworld_envs.learned.references.answers import Prediction
from maskworld_envs.learned.rewards import DeclaredGoal
from maskworld_envs.learned.world import LearnedTurn
from maskworld_envs.state.actions import Action
from maskworld_envs.state.tracked import TrackedState


@dataclass(frozen=True)
class ReferencesState(TrackedState):
    """This adds the goal, and the progress towards it, to the tracked state."""

    goal: DeclaredGoal = field(default_factory=DeclaredGoal)
    met: frozenset[int] = frozenset()
    """These are the indices of the goal's checks that an accepted action has met."""
    actions: tuple[str, ...] = ()
    """All actions so far are kept here, but only if the goal is checked by replaying them."""
    replay_won: bool = False


@dataclass(frozen=True, kw_only=True)
class ReferencesTurn(LearnedTurn[ReferencesState]):
    action: Action
    references: dict[str, str]
    fault: FaultKind | None
    violation: str | None = None
    """The action breaks this discovered rule."""
    certain_effects: Mapping[str, Value] = field(default_factory=dict)
    """Discovered rules predict these facts of the next state, which override the model."""


@dataclass(slots=True, kw_only=True)
class ReferencesOutcome(Outcome[ReferencesState]):
    prediction: Prediction
    """This is the parsed answer."""
