"""Turns logged transitions into the features that rule mining works on."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from maskworld_envs.discovery.facts import Facts, facts_of, state_facts
from maskworld_envs.state.actions import read_action
from maskworld_envs.state.tracked import InitialState, TrackedState
from maskworld_envs.traces.trace import Trace


class FactTransition(NamedTuple):
    """A `Transition` as flat features.

    It is a type of its own because mining tests each candidate on each step, so the features are
    computed once, and because they depend on earlier steps, which a `Transition` does not hold.
    """

    episode: str
    action: str
    before: Facts
    accepted: bool
    after: Facts
    """These are the facts of the state alone. They are empty if the log has no state."""


def transitions(traces: Sequence[Trace]) -> Iterator[FactTransition]:
    """Yield each distinct step. The same step in a second run of a task is no new evidence."""
    seen = set()
    stateless = not any(step.state for trace in traces for step in trace.steps)
    for trace in traces:
        episode, state = trace.fingerprint, TrackedState.initial(InitialState.of(trace))
        for index, step in enumerate(trace.steps):
            action = read_action(step.action)
            if index >= trace.history:
                before = facts_of(state, action, with_history=stateless)
                if (key := (episode, action.text, hash(frozenset(before.items())))) not in seen:
                    seen.add(key)
                    after = state_facts(step.state or {})
                    yield FactTransition(episode, action.text, before, step.accepted, after)
            state = state.advance_as_logged(action, step)
