"""Labels each step of a logged episode with the answer that the model should give."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from maskworld_envs.learned.references.answers import Prediction
from maskworld_envs.learned.references.edits import State, apply, reveals
from maskworld_envs.learned.references.state_diff import diff, new_lines
from maskworld_envs.state.actions import Action, read_action
from maskworld_envs.state.entities import TextEntity
from maskworld_envs.state.tracked import InitialState, scene_key
from maskworld_envs.traces.trace import LabeledTransition, Trace


class Label(NamedTuple):
    """A label pairs a logged action with the prediction that the model should make for it."""

    action: Action
    target: Prediction


def initial_state(trace: Trace) -> InitialState:
    """Return the first state, with each location and container as the log first shows it."""
    states = [trace.state or {}, *(step.state for step in trace.steps if step.state)]
    scenes, hidden = dict[tuple[str, str], tuple[str, str]](), dict[str, str]()
    for before, after in itertools.pairwise(states):
        for section, text in after.items():
            if not (isinstance(text, str) and isinstance(old := before.get(section), str)):
                continue
            if scene_key(section, text) != scene_key(section, old):
                scenes.setdefault(scene_key(section, text), (section, text))
                continue
            for closed, opened in itertools.product(new_lines(text, old), new_lines(old, text)):
                first, second = (TextEntity(line.strip(), "") for line in (closed, opened))
                if first.head == second.head and reveals(closed, opened):
                    hidden.setdefault(first.text, opened.lstrip())
    first_sights = {"scenes": list(scenes.values()), "hidden": hidden}
    return InitialState.of(trace).model_copy(update=first_sights)


def label_steps(state: State, trace: Trace) -> Iterator[LabeledTransition[State, Label]]:
    """Yield each step after `trace.history` in its true state, starting from `state`."""
    for index, step in enumerate(trace.steps):
        action = read_action(step.action)
        edits = diff(state, action, step.state) if step.state and step.accepted else []
        if step.accepted:
            target = Prediction("changed" if edits else "unchanged", step.observation, edits)
        else:
            target = Prediction("refused", step.observation, edits)
        if index >= trace.history:
            yield LabeledTransition(trace, index, state, Label(action, target))
        state = apply(state, edits).advance_as_logged(action, step)
