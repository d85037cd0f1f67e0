"""Records a simulator. It follows each solution with random detours, so logs hold mistakes too."""

import random
from collections import deque
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from maskworld.wire import Split
from maskworld_envs.simulators.simulator import Scenario, Simulator
from maskworld_envs.traces.trace import Trace, Transition

_FOREIGN_ACTION_SHARE = 0.3
"""This share of the detours takes an action from another task, or nonsense."""
_SKIP_SHARE = 0.5
"""This share of the mistakes skips a step. The others take a similar action in its place."""
_NONSENSE = ("xyzzy", "help me", "do the task", "what now?", "take everything", "go", "")


@dataclass(frozen=True)
class Recording:
    """The settings of `maskworld record`."""

    episodes: int = 100
    seed: int = 0
    split: Split = "train"
    only: Sequence[str] = ()
    explore: float = 0.3
    """This share of the steps leaves the solution."""
    max_steps: int | None = None
    mistakes: float = 0.0
    """This share of the episodes skips or replaces one step of the solution, and carries on."""


def record(
    simulator: Simulator, settings: Recording, known: Container[str] = ()
) -> Iterator[Trace]:
    """Play and yield the episodes, skipping those whose ids are already `known`."""
    scenarios = simulator.scenarios(settings.split, settings.only, settings.seed)
    foreign_actions: deque[str] = deque(_NONSENSE, maxlen=2000)
    for number, scenario in zip(range(settings.episodes), scenarios, strict=False):
        name = f"{simulator.name}-{settings.split}-{settings.seed}-{number}"
        if name not in known:
            trace = _play(simulator, scenario, name, settings, foreign_actions)
            foreign_actions.extend([*(trace.solution or ()), random.Random(name).choice(_NONSENSE)])
            yield trace


def _play(
    simulator: Simulator,
    scenario: Scenario,
    name: str,
    settings: Recording,
    foreign_actions: Sequence[str],
) -> Trace:
    rng, opening = random.Random(name), simulator.start(scenario)
    solution = opening.get("solution")
    plan, steps = deque(solution or ()), list[Transition]()
    steps_left_at_mistake = None
    if plan and settings.mistakes and rng.random() < settings.mistakes:
        # The last steps decide the reward, so a mistake is likelier there.
        steps_left_at_mistake = min(rng.randrange(len(plan)), rng.randrange(len(plan)))
    while len(steps) < (settings.max_steps or simulator.default_max_steps) and (
        plan or not solution
    ):
        follows_solution = rng.random() >= settings.explore
        if plan and follows_solution:
            action = plan.popleft()
            if len(plan) == steps_left_at_mistake:
                skips = plan and rng.random() < _SKIP_SHARE
                action = plan.popleft() if skips else simulator.similar_action(action, rng)
        elif follows_solution and (expert := simulator.expert_action()):
            action = expert
        elif solution and rng.random() < _FOREIGN_ACTION_SHARE:
            action = rng.choice(foreign_actions)
        else:
            action = simulator.random_action(rng)
        steps.append(simulator.step(action))
        if steps[-1].done:
            break
    return Trace(id=name, engine=simulator.name, scenario=scenario, steps=steps, **opening)
