"""Defines a world with no rules. Its model predicts each reply and its edits of the state."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError

from maskworld.errors import InvalidRequestError
from maskworld.wire import INJECTED_FAULT, Info, Split, Steering, Task, explain
from maskworld_envs.audit import Player, TaskAudit, audit
from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.text import Canvas, Hole, Name
from maskworld_envs.core.world import Briefing, Context
from maskworld_envs.discovery.facts import facts_of
from maskworld_envs.discovery.planner import strategies
from maskworld_envs.learned.references import answers, edits
from maskworld_envs.learned.references.auditing import cases_of
from maskworld_envs.learned.references.labeling import Label, initial_state, label_steps
from maskworld_envs.learned.references.log_statistics import LogStatistics
from maskworld_envs.learned.references.mistakes import Mistakes
from maskworld_envs.learned.references.turn import (
    ReferencesOutcome,
    ReferencesState,
    ReferencesTurn,
)
from maskworld_envs.learned.references.view import compact_view, plain_view
from maskworld_envs.learned.rewards import DeclaredGoal, Rewards
from maskworld_envs.learned.world import LearnedWorld, StoredWorld
from maskworld_envs.simulators.replay import replay_wins
from maskworld_envs.state.actions import Action, read_action
from maskworld_envs.state.paths import leaves
from maskworld_envs.state.tracked import InitialState, MemoryEntry
from maskworld_envs.tools.state import as_text
from maskworld_envs.traces.trace import LabeledTransition, Trace

_MAX_RULES_CHARS = 12_000
_MAX_HINTS = 5
_AUDITED_TASKS, _MUTANTS_A_TASK = 30, 10
_SYSTEM_PROMPT = (
    "Answer as the environment would, in agreement with the state and with earlier replies."
)
_EDITS_PROMPT = (
    "After the observation, give each change of state in one of these forms:\n"
    "⟦enter⟧PLACE ⟦remove⟧THING ⟦put⟧THING⟦,⟧HOLDER ⟦add⟧THING⟦,⟧SECTION "
    "⟦replace⟧LINE⟦,⟧OLD⟦,⟧NEW ⟦reveal⟧LINE ⟦set⟧PATH⟦,⟧JSON ⟦append⟧PATH⟦,⟧JSON ⟦unset⟧PATH"
)


class _Manifest(BaseModel):
    statistics: LogStatistics = Field(alias="habits")


class ReferencesWorld(LearnedWorld[ReferencesState]):
    """This world keeps a tracked state, and applies the edits that its model predicts."""

    method = "references"

    def __init__(
        self,
        name: str,
        statistics: LogStatistics,
        episodes: Mapping[Split, Sequence[Trace]],
        rewards: Rewards | None = None,
    ) -> None:
        self.name, self.statistics, self.episodes = name, statistics, episodes
        self.rewards = rewards or Rewards()
        self._by_id = {trace.id: trace for traces in episodes.values() for trace in traces}
        self.rewards.require_known({key for t in self._by_id.values() for key in t.state or ()})
        self.description = f"Learned from {len(episodes['train'])} logged episodes."
        if not self.rewards.goals:
            self.description += " It has no check, and gives no reward."
        self._task = functools.lru_cache(1024)(lambda id_: self.task_of(self._by_id[id_]))

    @classmethod
    def from_logs(
        cls,
        name: str,
        train: Sequence[Trace],
        test: Sequence[Trace] = (),
        rewards: Rewards | None = None,
    ) -> Self:
        return cls(name, LogStatistics.of(train), {"train": train, "test": test}, rewards)

    def store(self, folder: Path) -> dict[str, Any]:
        statistics = self.statistics.model_dump(mode="json")
        statistics["stock_phrases"].sort()
        return {"habits": statistics}

    @classmethod
    def restore(cls, stored: StoredWorld) -> Self:
        statistics = _Manifest.model_validate(stored.manifest).statistics
        return cls(stored.name, statistics, stored.episodes, stored.rewards)

    def generate(self, seed: int, *, split: Split = "train", difficulty: float = 0.5) -> Task:
        if not (traces := self.episodes[split]):
            raise InvalidRequestError(f"`{self.name}` has no {split} tasks")
        return self._task(traces[seed % len(traces)].id)

    def task_of(self, trace: Trace, *, with_replies: bool = True) -> Task:
        """Return the task of a logged episode.

        `with_replies` stores the log's unpredictable replies in the task. Scoring must turn it off,
        since those replies are the answers that it tests for.
        """
        replies = self.statistics.unpredictable_replies(trace) if with_replies else {}
        goal = self.rewards.goal(trace.id, trace.instruction, trace.solution or ())
        return Task(
            id=trace.id,
            world=self.name,
            instruction=trace.instruction,
            state=dict(initial_state(trace)) | {"replies": replies},
            goal=goal.model_dump(exclude_none=True),
            solution=trace.solution,
        )

    def start(self, task: Task) -> ReferencesState:
        try:
            start, goal = (
                InitialState.model_validate(task.state),
                DeclaredGoal.model_validate(task.goal),
            )
        except ValidationError as error:
            raise InvalidRequestError(f"the task is malformed: {explain(error)}") from error
        if goal.replay is not None and goal.replay not in self._by_id:
            raise InvalidRequestError(f"`{self.name}` has no episode `{goal.replay}` to replay")
        state = ReferencesState.initial(start, self.statistics.scenes, self.statistics.hidden)
        return replace(state, instruction=task.instruction, goal=goal)

    def opening(self, state: ReferencesState) -> str:
        seen, task = state.start.observation, state.instruction
        return seen if task in seen else f"{seen}\n\nTask: {task}".lstrip()

    def briefing(self, state: ReferencesState) -> Briefing:
        rules = [state.start.rules, _SYSTEM_PROMPT]
        if self.statistics.has_changes:
            rules.append(_EDITS_PROMPT)
        rules.append("\n".join(map(str, self.discovered.rules))[:_MAX_RULES_CHARS])
        tools = (json.dumps(tool.get("function"), ensure_ascii=False) for tool in state.start.tools)
        return Briefing(state.instruction, "\n".join(filter(None, rules)), "\n".join(tools))

    def prepare(
        self, state: ReferencesState, action: str, conditions: Conditions
    ) -> ReferencesTurn:
        return self.turn_for(state, read_action(action, state.start.tools), conditions)

    def turn_for(
        self, state: ReferencesState, action: Action, conditions: Conditions
    ) -> ReferencesTurn:
        """Prepare the turn of an action that is already parsed."""
        fault = conditions.fault(action.kind)
        if conditions.large:
            view = plain_view(state, action)
        else:
            view = compact_view(state, action, self.statistics.lookups.get(action.kind, ()))
        lines, violation, effects = view.state, None, {}
        if self.discovered.rules and not fault:
            facts = facts_of(state, action, with_history=not self.statistics.has_changes)
            violation = self.discovered.objection(facts)
            effects = self.discovered.outcome(facts) if conditions.checked else {}
        if violation and conditions.checked and conditions.large:
            lines += ((Name(f"This action must be refused: {violation}"),),)
        return ReferencesTurn(
            before=state,
            reason=INJECTED_FAULT + fault if fault else None,
            context=Context.under(conditions, view.action, lines, fault),
            action=action,
            references=view.references,
            fault=fault,
            violation=violation,
            certain_effects=effects,
        )

    def resolve(self, turn: ReferencesTurn, answer: str) -> ReferencesOutcome:
        prediction = answers.read(answer, turn.references)
        if turn.fault:
            prediction = prediction._replace(verdict="refused", edits=[])
        accepted = prediction.verdict != "refused"

        state, problem = turn.before, prediction.problem
        try:
            edited = edits.apply(state, prediction.edits)
        except edits.BadEditError as error:
            problem = str(error)
        else:
            state = state if problem else edited
        if turn.violation and accepted:
            problem = f"it accepts the action, but {turn.violation}"
        elif not problem and not answer.strip():
            problem = "the answer is empty"

        reason = turn.reason
        if not reason and not accepted:
            reason = turn.violation or "the model predicts a refusal"
        state = self._advance(state, turn, prediction.observation, accepted=accepted)
        return ReferencesOutcome(
            prediction.observation, state, reason, problem, prediction=prediction
        )

    def _advance(
        self, state: ReferencesState, turn: ReferencesTurn, observation: str, *, accepted: bool
    ) -> ReferencesState:
        """Apply what follows the model's edits: discovered effects, goal checks and memory."""
        if accepted:
            for fact, value in turn.certain_effects.items():
                with contextlib.suppress(edits.BadEditError):
                    state = edits.apply(state, [("set", fact, json.dumps(value))])
            if met := state.goal.met_by(turn.action):
                state = replace(state, met=state.met | met)
        if state.goal.replay and not turn.fault:
            state = replace(state, actions=(*state.actions, turn.action.text))
        entry = MemoryEntry(turn.action, observation, accepted)
        return state.advance(entry, update_facts=not self.statistics.has_changes)

    def repair(self, turn: ReferencesTurn) -> Canvas:
        """Pin a verdict that allows no edits, since a bad edit cannot be corrected."""
        return (answers.mark("refused" if turn.violation else "unchanged"), Hole())

    def last_resort(self, turn: ReferencesTurn) -> str | None:
        if (text := self._mistakes.refusal(turn.action)) is None:
            return None
        return "".join(answers.write(answers.Prediction("refused", text, []), {}))

    def audit(self, state: ReferencesState) -> Callable[[], ReferencesState] | None:
        """Ask for a replay after each accepted action of a kind that has won in the logs."""
        last = state.last
        if state.goal.replay is None or not (last and last.accepted):
            return None
        trace = self._by_id[state.goal.replay]
        if last.action.kind not in self._winning_kinds:
            return None
        return lambda: replace(state, replay_won=replay_wins(trace, state.actions))

    def success(self, state: ReferencesState) -> bool:
        return state.replay_won if state.goal.replay else self.progress(state) == 1

    def progress(self, state: ReferencesState) -> float:
        checks = state.goal.checks
        met = [n in state.met or check.holds_in(state.facts) for n, check in enumerate(checks)]
        return sum(met) / len(met) if met else float(state.replay_won)

    def hints(self, state: ReferencesState, *, opening: bool) -> Info:
        info: Info
        if opening:
            tools = [
                tool | {"function": {k: v for k, v in tool["function"].items() if k != "response"}}
                for tool in state.start.tools
                if isinstance(tool.get("function"), dict)
            ]
            found = {"tools": tools, "rules": list(map(str, self.discovered.rules))}
            info = {"has_reward": state.goal.rewards} | {k: v for k, v in found.items() if v}
        else:
            info = {"predicted": bool(state.goal.checks)}
        if self.discovered.rules:
            info["hints"] = list(map(str, strategies(self.discovered, state.facts)[:_MAX_HINTS]))
        return info

    def facts(self, state: ReferencesState) -> dict[str, str]:
        found = leaves(state.facts or dict(state.last_values))
        return {"/".join(path): as_text(value) for path, value in found}

    def snapshot(self, state: ReferencesState, previous: ReferencesState) -> object:
        """Leave out the memory, which only repeats the stored actions and replies."""
        return [state.facts, list(state.scenes.items()), state.hidden, sorted(state.met)]

    def tool_names(self) -> frozenset[str]:
        return self._kinds

    def cannot_follow(self, steering: Steering) -> str | None:
        if steering.style != "canonical" or steering.noise:
            return "it knows only the wording of its logs"
        return None

    def follow(self, trace: Trace) -> Iterator[LabeledTransition[ReferencesState, Label]]:
        task = self.task_of(trace, with_replies=False)
        # The goal is dropped, because a replay goal needs an episode that this world has stored.
        return label_steps(self.start(task.model_copy(update={"goal": {}})), trace)

    def audit_tasks(self, player: Player) -> list[TaskAudit]:
        """Audit the declared checks on held-out episodes, and on others if those are too few."""
        if not self.rewards.goals:
            return []
        train = self.episodes["train"]
        cases = cases_of([*self.episodes["test"], *train], train, self.rewards, self.task_of)
        return audit(islice(cases, _AUDITED_TASKS), player, max_mutants=_MUTANTS_A_TASK)

    @functools.cached_property
    def _mistakes(self) -> Mistakes:
        return Mistakes(self.episodes["train"])

    @functools.cached_property
    def _kinds(self) -> frozenset[str]:
        traces = self._by_id.values()
        tools = {tool["function"]["name"] for trace in traces for tool in trace.tools}
        return frozenset(tools or (read_action(s.action).kind for t in traces for s in t.steps))

    @functools.cached_property
    def _winning_kinds(self) -> frozenset[str]:
        traces = self._by_id.values()
        wins = [step.action for trace in traces for step in trace.steps if step.reward >= 1]
        wins += (trace.solution[-1] for trace in traces if trace.solution)
        return frozenset(read_action(action).kind for action in wins)
