"""A world whose state is the episode so far. The model reads that, and writes the next reply."""

import functools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from maskworld.actions import StoredAction, final_answer
from maskworld.errors import InvalidRequestError
from maskworld.wire import INJECTED_FAULT, Info, Split, Steering, Task, explain
from maskworld_envs.audit import Player, TaskAudit
from maskworld_envs.core.steering import Conditions
from maskworld_envs.core.world import Briefing, Outcome
from maskworld_envs.discovery.facts import facts_of
from maskworld_envs.learned.folder import MODEL
from maskworld_envs.learned.rewards import DeclaredGoal, Rewards
from maskworld_envs.learned.transcript.auditing import audit_logs
from maskworld_envs.learned.transcript.context import Answer, Exchange, TranscriptContext
from maskworld_envs.learned.transcript.first_sights import flag_first_sights
from maskworld_envs.learned.transcript.sights import LoggedTask, Sights, as_logged
from maskworld_envs.learned.transcript.tasks import Openings, Start, still_to_appear
from maskworld_envs.learned.transcript.tokenizer import (
    FIRST_END,
    VOCABULARY_FILE,
    Ending,
    Tokenizer,
)
from maskworld_envs.learned.transcript.vetoes import Vetoes
from maskworld_envs.learned.transcript.words import opening_of, whole_words
from maskworld_envs.learned.world import LearnedTurn, LearnedWorld, StoredWorld
from maskworld_envs.simulators.replay import replay_wins
from maskworld_envs.state.actions import read_action
from maskworld_envs.state.tracked import InitialState, MemoryEntry, TrackedState
from maskworld_envs.traces.trace import LabeledTransition, Trace

MAX_ACTION_CHARS = 2000
"""A longer action is truncated to this length."""
MAX_LINES_FOR_LARGE_MODELS = 40
MAX_PROGRESS = 0.99
"""Progress is capped here until the task is won."""
_SYSTEM_PROMPT = "Answer as the environment would, in agreement with its earlier replies."
_FAULTS = {
    "timeout": "Error: the action timed out.",
    "rate_limit": "Error: rate limit exceeded.",
    "server_error": "Error: internal server error.",
    "expired_token": "Error: the token has expired.",
    "slip": "Error: the action slipped, and had no effect.",
}


@dataclass(frozen=True, slots=True)
class TranscriptState:
    start: Start
    instruction: str
    goal: DeclaredGoal
    must_appear: tuple[str, ...]
    exchanges: tuple[Exchange, ...] = ()
    score: float = 0.0
    """The sum of the predicted rewards."""
    met: frozenset[int] = frozenset()
    """These are the indices of the goal's checks that an accepted action has met."""
    actions: tuple[str, ...] = ()
    """All actions so far are kept here, but only if the goal is checked by replaying them."""
    replay_won: bool = False
    tracked: TrackedState | None = None
    """Discovered rules are tested against this state. It is None if there are no rules."""
    sights: Sights = field(default_factory=dict)
    """Only the audit sets these logged replies, which take the place of invented ones."""
    vetoed: bool = False
    """Whether a rule withheld the reward that the model predicted for the last step."""

    @property
    def opening(self) -> str:
        return opening_of(self.start.observation, self.instruction)

    @property
    def ending(self) -> Ending:
        return self.exchanges[-1][1].ending if self.exchanges else Ending()


@dataclass(frozen=True, kw_only=True)
class TranscriptTurn(LearnedTurn[TranscriptState]):
    action: str
    violation: str | None = None
    """Why a discovered rule forbids the action."""
    is_fault: bool = False
    checked: bool = False


class TranscriptWorld(LearnedWorld[TranscriptState]):
    """The model predicts this world's replies and rewards. Mined conditions can veto a reward."""

    method = "transcript"

    def __init__(
        self,
        name: str,
        tokenizer: Tokenizer,
        episodes: Mapping[Split, Sequence[Trace]],
        rewards: Rewards,
        vetoes: Vetoes,
    ) -> None:
        self.name, self.tokenizer, self.episodes = name, tokenizer, episodes
        self.rewards, self.vetoes = rewards, vetoes
        self.rewards.require_known(set())
        self.description = f"A model that learned from {len(episodes['train'])} transcripts."
        self._by_id = {trace.id: trace for traces in episodes.values() for trace in traces}
        self._refusal = tokenizer.vocabulary.refusal
        returns = (sum(step.reward for step in trace.steps) for trace in episodes["train"])
        self.best_return = max(returns, default=0.0)
        self._has_wins = any(ending.is_win for ending in tokenizer.vocabulary.endings)

    def store(self, folder: Path) -> dict[str, Any]:
        """Return the vetoes. The vocabulary is saved with the model instead."""
        return self.vetoes.model_dump()

    @classmethod
    def restore(cls, stored: StoredWorld) -> Self:
        tokenizer = Tokenizer.load(stored.folder / MODEL / VOCABULARY_FILE)
        manifest = stored.manifest
        if "winning_verbs" not in manifest:  # The first manifests have only the win conditions.
            counted = Vetoes.counted_in(stored.episodes["train"])
            manifest = {**counted.model_dump(exclude={"win_conditions"}), **manifest}
        vetoes = Vetoes.model_validate(manifest)
        return cls(stored.name, tokenizer, stored.episodes, stored.rewards, vetoes)

    def generate(self, seed: int, *, split: Split = "train", difficulty: float = 0.5) -> Task:
        """Return a logged opening for the first seeds, and a variation of one for later seeds.

        Below a difficulty of 0.5, a task starts part of the way through its logged episode.
        """
        if not (traces := self.episodes[split]):
            raise InvalidRequestError(f"`{self.name}` has no {split} tasks")
        trace = traces[seed % len(traces)]
        played = int((1 - 2 * difficulty) * (len(trace.steps) - 1))
        task = self.task_of(trace, max(played, min(trace.history, len(trace.steps) - 1)))
        if seed < len(traces) or task.state.get("steps") or "replay" in task.goal:
            return task
        varied = self._openings.vary(trace, random.Random(seed))
        return self.task_of(varied.model_copy(update={"id": f"{trace.id}~{seed}"}))

    def task_of(self, trace: Trace, played: int = 0) -> Task:
        """Return a task that starts after `played` logged steps, or before one that ends it."""
        goal = self.rewards.goal(trace.id, trace.instruction, trace.solution or ())
        state = self._initial(Start(observation=trace.observation), trace.instruction, goal)
        steps = []
        for step in trace.steps[:played]:
            state = self._advance(state, step.action, Answer(step.observation, Ending.of(step)))
            if self.finished(state):
                break
            steps.append(step.model_copy(update={"state": None, "admissible_commands": None}))
        wanted = self._openings.wanted(trace, self.vetoes.win_conditions)
        start = Start(observation=trace.observation, steps=steps, must_appear=wanted)
        return Task(
            id=trace.id,
            world=self.name,
            instruction=trace.instruction,
            state=start.model_dump(exclude_defaults=True),
            goal=goal.model_dump(exclude_none=True),
        )

    def start(self, task: Task) -> TranscriptState:
        try:
            start, goal = Start.model_validate(task.state), DeclaredGoal.model_validate(task.goal)
        except ValidationError as error:
            raise InvalidRequestError(f"the task is malformed: {explain(error)}") from error
        if goal.replay is not None and goal.replay not in self._by_id:
            raise InvalidRequestError(f"`{self.name}` has no episode `{goal.replay}` to replay")
        state = self._initial(start, task.instruction, goal)
        if isinstance(task, LoggedTask):
            state = replace(state, sights=task.sights)
        for step in start.steps:
            state = self._advance(state, step.action, Answer(step.observation, Ending.of(step)))
        return state

    def opening(self, state: TranscriptState) -> str:
        played = (f"> {step.action}\n{step.observation}" for step in state.start.steps)
        return "\n\n".join([state.opening, *played])

    def briefing(self, state: TranscriptState) -> Briefing:
        return Briefing(state.instruction, _SYSTEM_PROMPT)

    def prepare(
        self, state: TranscriptState, action: str, conditions: Conditions
    ) -> TranscriptTurn:
        """Prepare a turn. An injected fault, or a refusal by a discovered rule, needs no model."""
        if isinstance(action, StoredAction):  # Older formats showed the model the reasoning too.
            action = StoredAction(action.strip()[:MAX_ACTION_CHARS])
        else:
            action = final_answer(action).strip()[:MAX_ACTION_CHARS]
        turn = functools.partial(TranscriptTurn, before=state, action=action)
        if conditions.steering.faults and (fault := conditions.fault(read_action(action).kind)):
            wording = ((_FAULTS[fault],),)
            return turn(context=None, reason=INJECTED_FAULT + fault, wording=wording, is_fault=True)
        violation = None
        if state.tracked:
            facts = facts_of(state.tracked, read_action(action), with_history=True)
            violation = self.discovered.objection(facts)
        if violation and conditions.checked:
            wording = ((self._refusal or f"Error: {violation}",),)
            return turn(context=None, reason=violation, wording=wording, violation=violation)
        context = TranscriptContext(
            (action,),
            _as_lines(state) if conditions.large else (),
            conditions.steering.style,
            conditions.noisy(),
            directives=conditions.steering.directives,
            opening=state.opening,
            exchanges=state.exchanges,
            must_appear=state.must_appear if conditions.checked else (),
        )
        return turn(context=context, violation=violation, checked=conditions.checked)

    def resolve(self, turn: TranscriptTurn, answer: str) -> Outcome[TranscriptState]:
        if turn.context is None:
            state = turn.before if turn.is_fault else _with_action(turn.before, turn.action)
            return Outcome(answer, replace(state, vetoed=False), turn.reason)
        before, predicted = turn.before, self._flagged(turn.action, Answer.read(answer))
        predicted = as_logged(before.sights, before.exchanges, turn.action, predicted)
        exchanges = (*before.exchanges, (turn.action, predicted))
        vetoed = turn.checked and not self.vetoes.allow(self.tokenizer, before.opening, exchanges)
        if vetoed:
            predicted = Answer(predicted.observation, Ending(predicted.ending.valid))
        reason = None if predicted.ending.valid else "the model predicts a refusal"
        state = self._advance(turn.before, turn.action, predicted)
        if vetoed != state.vetoed:
            state = replace(state, vetoed=vetoed)
        return Outcome(predicted.observation, state, reason)

    def audit(self, state: TranscriptState) -> Callable[[], TranscriptState] | None:
        """Ask for a replay after each accepted action of a kind that has won in the logs."""
        if state.goal.replay is None or not state.exchanges:
            return None
        action = state.exchanges[-1][0]
        if action != state.actions[-1] or read_action(action).kind not in self._winning_kinds:
            return None
        trace = self._by_id[state.goal.replay]
        return lambda: replace(state, replay_won=replay_wins(trace, state.actions))

    def audit_tasks(self, player: Player) -> list[TaskAudit]:
        return audit_logs(self, self.episodes["train"], self.episodes["test"], player)

    def steps_to_win(self, trace: Trace) -> int | None:
        """Return the number of logged steps that win the episode's task, or None if it is lost."""
        goal = self.rewards.goal(trace.id, trace.instruction, trace.solution or ())
        state = TranscriptState(Start(), trace.instruction, DeclaredGoal(checks=goal.checks), ())
        if not (goal.checks or any(step.reward > 0 for step in trace.steps)):
            return None
        for number, step in enumerate(trace.steps, start=1):
            state = self._advance(state, step.action, Answer(step.observation, Ending.of(step)))
            if self.success(state):
                return number
        return None

    def first_sights(self, trace: Trace) -> list[bool]:
        """Flag each logged step whose reply could only have been guessed."""
        encode, rare = self.tokenizer.encode, dict[str, int]()
        opening = encode(opening_of(trace.observation, trace.instruction), rare)
        steps = (
            ([], [])
            if step.valid is False or self.tokenizer.refuses(step.action, step.observation)
            else (encode(step.action, rare), [*encode(step.observation, rare), FIRST_END])
            for step in trace.steps
        )
        return flag_first_sights(self.tokenizer, opening, steps)

    def success(self, state: TranscriptState) -> bool:
        """Judge by the task's goal if it has one, and otherwise by the predicted rewards."""
        if state.goal.replay:
            return state.replay_won
        if state.goal.checks:
            return len(state.met) == len(state.goal.checks)
        return state.ending.is_win if self._has_wins else 0 < self.best_return <= state.score

    def progress(self, state: TranscriptState) -> float:
        if state.goal.replay or self.success(state):
            return float(self.success(state))
        if state.goal.checks:
            return len(state.met) / len(state.goal.checks)
        share = state.score / self.best_return if self.best_return > 0 else 0.0
        return min(max(share, 0.0), MAX_PROGRESS)

    def finished(self, state: TranscriptState) -> bool:
        """End on success or on a predicted loss. A predicted win does not overrule a goal."""
        return self.success(state) or (state.ending.done and not state.ending.is_win)

    def hints(self, state: TranscriptState, *, opening: bool) -> Info:
        has_reward = state.goal.rewards or self.best_return > 0
        if not opening:
            predicted = {"predicted": has_reward and state.goal.replay is None}
            return predicted | ({"vetoed": True} if state.vetoed else {})
        rules = list(map(str, self.discovered.rules))
        return {"has_reward": has_reward} | ({"rules": rules} if rules else {})

    def facts(self, state: TranscriptState) -> dict[str, str]:
        return {"steps remembered": str(len(state.exchanges))}

    def tool_names(self) -> frozenset[str]:
        return self._kinds

    def cannot_follow(self, steering: Steering) -> str | None:
        if steering.style != "canonical" or steering.noise:
            return "it knows only the wording of its logs"
        return None

    def follow(self, trace: Trace) -> Iterator[LabeledTransition[TranscriptState, None]]:
        """Yield the logged steps. As in training, one that is worded as a refusal is invalid."""
        answers = [
            self._flagged(step.action, Answer(step.observation, Ending.of(step)))
            for step in trace.steps
        ]
        flagged = [
            step.model_copy(update={"valid": answer.ending.valid})
            for step, answer in zip(trace.steps, answers, strict=True)
        ]
        trace = trace.model_copy(update={"steps": flagged})
        state = self._initial(
            Start(observation=trace.observation), trace.instruction, DeclaredGoal()
        )
        for index, (step, answer) in enumerate(zip(trace.steps, answers, strict=True)):
            if index >= trace.history:
                yield LabeledTransition(trace, index, state, None)
            state = self._advance(state, step.action, answer)

    def _initial(self, start: Start, instruction: str, goal: DeclaredGoal) -> TranscriptState:
        tracked = None
        if self.discovered.rules:
            tracked = TrackedState.initial(InitialState(observation=start.observation))
        return TranscriptState(start, instruction, goal, tuple(start.must_appear), tracked=tracked)

    def _flagged(self, action: str, answer: Answer) -> Answer:
        """Flag an answer as invalid if it is worded as a refusal. A refusal earns nothing."""
        if not self.tokenizer.refuses(action, answer.observation):
            return answer
        _, reward, done = answer.ending
        return Answer(answer.observation, Ending(False, min(reward, 0), done and reward <= 0))

    def _advance(self, state: TranscriptState, action: str, answer: Answer) -> TranscriptState:
        action, text = action.strip()[:MAX_ACTION_CHARS], answer.observation
        state, answer = _with_action(state, action), self._flagged(action, answer)
        accepted = answer.ending.valid
        if state.tracked:
            entry = MemoryEntry(read_action(action), text, accepted)
            state = replace(state, tracked=state.tracked.advance(entry, update_facts=True))
        if text == self._refusal:
            return state
        if accepted and state.goal.checks:
            state = replace(state, met=state.met | state.goal.met_by(read_action(action)))
        exchanges, must_appear = (*state.exchanges, (action, answer)), state.must_appear
        if accepted and must_appear and whole_words(*must_appear).search(text):
            replies = [reply.observation for _, reply in exchanges if reply.ending.valid]
            must_appear = still_to_appear(self.tokenizer, state.start.must_appear, replies)
        score = state.score + answer.ending.reward
        return replace(state, exchanges=exchanges, score=score, must_appear=must_appear)

    @functools.cached_property
    def _openings(self) -> Openings:
        return Openings(self.tokenizer, self.episodes["train"])

    @functools.cached_property
    def _kinds(self) -> frozenset[str]:
        actions = {step.action for trace in self._by_id.values() for step in trace.steps}
        return frozenset(read_action(action).kind for action in actions)

    @functools.cached_property
    def _winning_kinds(self) -> frozenset[str]:
        traces = self._by_id.values()
        wins = [step.action for trace in traces for step in trace.steps if step.reward > 0]
        wins += (trace.solution[-1] for trace in traces if trace.solution)
        return frozenset(read_action(action).kind for action in wins)


def _with_action(state: TranscriptState, action: str) -> TranscriptState:
    return replace(state, actions=(*state.actions, action)) if state.goal.replay else state


def _as_lines(state: TranscriptState) -> tuple[tuple[str], ...]:
    latest = state.exchanges[-MAX_LINES_FOR_LARGE_MODELS:]
    steps = ((f"> {action}\n{answer.observation}",) for action, answer in latest)
    return ((state.opening,), *steps)
