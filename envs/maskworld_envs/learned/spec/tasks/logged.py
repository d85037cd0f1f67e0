"""Turns the episodes of a logged task into an audited task, or says why it is not served."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import NamedTuple

from maskworld.wire import Split, Task
from maskworld_envs.audit import TaskAudit
from maskworld_envs.learned.spec.calls import ToolEpisode, texts_in
from maskworld_envs.learned.spec.episodes import read_episodes
from maskworld_envs.learned.spec.tasks import conversations
from maskworld_envs.learned.spec.tasks.endings import Endings
from maskworld_envs.learned.spec.tasks.goals import Argument, Choices, Generaliser
from maskworld_envs.learned.spec.tasks.lookups import needed_lookup
from maskworld_envs.learned.spec.tasks.solutions import (
    DoubtError,
    Dynamics,
    Replay,
    Solution,
    Step,
    reward_of,
    solution_of_the_truth,
    solutions_of,
    with_solution,
)
from maskworld_envs.learned.spec.tasks.today import Today
from maskworld_envs.learned.spec.tasks.toolset import Toolset
from maskworld_envs.tools.auditing import MAX_MUTANTS_AT_RESET, audit_task
from maskworld_envs.tools.composing.solving import task_of
from maskworld_envs.tools.conversation import Conversation
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.state import Database, ToolGoal
from maskworld_envs.traces.trace import Trace

NO_EVIDENCE = "The logs have no reward and no ground truth for it."

_MIN_SHARE_OF_THE_BEST_REWARD = 0.9
_MAX_CHATS = 30
"""No more of a task's winners, or of its losers, are replayed."""
_MAX_MUTANTS = 120


@dataclass(frozen=True, eq=False)
class Group:
    """The logged episodes of one task. An episode with no reward is neither winner nor loser."""

    episodes: list[ToolEpisode]
    winners: list[ToolEpisode]
    losers: list[ToolEpisode]

    @property
    def task_id(self) -> str:
        return _task_id(self.episodes[0])

    @property
    def with_the_truth(self) -> ToolEpisode | None:
        return next((episode for episode in self.episodes if episode.trace.ground_truth), None)


class LoggedTask(NamedTuple):
    task: Task
    solution: Solution
    chat: ToolEpisode
    """The episode whose user the task has."""
    free: Set[Argument]
    """The arguments whose values the goal leaves to the agent."""


class LoggedTasks:
    """The tasks of some logs. Each is built and audited when it is first asked for."""

    def __init__(
        self,
        world: Dynamics,
        traces: Mapping[Split, Sequence[Trace]],
        guessed: Set[str],
        today: str,
    ) -> None:
        """See `TaskSampler` for `guessed` and `today`."""
        self._world = world
        rewards = (reward_of(trace) for split in traces for trace in traces[split])
        self._best_reward = max((reward for reward in rewards if reward is not None), default=0)
        self.groups = {split: self._grouped(read_episodes(traces[split])) for split in traces}
        self.all_groups = groups = [group for split in traces for group in self.groups[split]]
        self._by_id = {_task_id(e): group for group in groups for e in group.episodes}
        self.tools = Toolset.of(world, [e for group in groups for e in group.episodes], guessed)
        winners = [group.winners for group in groups]
        self.choices = Choices.of(winners, self.tools.writers)
        self.today = Today(winners, self.tools.lookups, today)
        self.endings = Endings(winners, self.tools, world.completion.name)
        self._built: dict[Group, tuple[LoggedTask | None, TaskAudit]] = {}

    def get(self, group: Group) -> LoggedTask | None:
        """Return the task, or None if it is not served."""
        return self._audited(group)[0]

    def audit_of(self, group: Group) -> TaskAudit:
        """Return the task's audit, whose findings say why it is not served."""
        return self._audited(group)[1]

    def group_of(self, task_id: str) -> Group | None:
        return self._by_id.get(task_id)

    def database_for(self, episode: ToolEpisode) -> Database:
        """Return the episode's start, with a user who has nothing to add to their first message."""
        system_prompt, today = self.today.settled(episode.trace.rules)
        conversation = Conversation(
            system_prompt=system_prompt, today=today, closing_tools=sorted(self.tools.closing)
        )
        database = self._world.database_for(episode.trace)
        return database.model_copy(update={"conversation": conversation})

    def audit(
        self, task: Task, group: Group, free: Set[Argument], max_mutants: int = _MAX_MUTANTS
    ) -> TaskAudit:
        """Audit a task against the group's chats, and against mutants of its solution."""
        goal = self._world.start(task).goal
        winners, losers = (
            [self.endings.actions_of(episode, goal) for episode in episodes]
            for episodes in (group.winners, group.losers)
        )
        # A lookup with no subject, such as a search by date, has no argument that could be wrong.
        unchecked = set() if goal.lookup and goal.lookup.subjects else self.tools.lookups
        return audit_task(
            self._world,
            task,
            winners,
            losers,
            lookups=unchecked,
            free=free,
            max_mutants=max_mutants,
            trusts_effects=False,
        )

    def audit_generated(self, task: Task) -> TaskAudit:
        """Audit a task that has no chats, within the bound that keeps a reset quick."""
        return self.audit(task, Group([], [], []), self.choices.dates, MAX_MUTANTS_AT_RESET)

    def _grouped(self, episodes: Sequence[ToolEpisode]) -> list[Group]:
        """Chats with no task id are of one task if they have the same requests and records."""
        by_task: dict[Hashable, list[ToolEpisode]] = defaultdict(list)
        for episode in episodes:
            trace = episode.trace
            told = (trace.rules, conversations.user_words(episode))
            by_task[trace.group or (told, self._world.database_for(trace).seed)].append(episode)
        return list(map(self._group, by_task.values()))

    def _group(self, episodes: list[ToolEpisode]) -> Group:
        scored = [(e, reward) for e in episodes if (reward := reward_of(e.trace)) is not None]
        enough = _MIN_SHARE_OF_THE_BEST_REWARD * self._best_reward
        winners = [episode for episode, reward in scored if reward > 0 and reward >= enough]
        losers = [episode for episode, _ in scored if episode not in winners]
        return Group(episodes, winners[:_MAX_CHATS], losers[:_MAX_CHATS])

    def _audited(self, group: Group) -> tuple[LoggedTask | None, TaskAudit]:
        if group not in self._built:
            try:
                self._built[group] = self._build(group)
            except DoubtError as doubt:
                self._built[group] = None, TaskAudit(group.task_id, problem=str(doubt))
        return self._built[group]

    def _build(self, group: Group) -> tuple[LoggedTask | None, TaskAudit]:
        """A goal that fails the audit is repaired by making it strict, and is audited again."""
        solutions = self._solutions(group)
        for is_strict in (False, True) if solutions[0].changes else (False,):
            logged = self._draft(group, solutions, is_strict=is_strict)
            audit = self.audit(logged.task, group, logged.free)
            if audit.is_sound:
                return logged, audit
            if not any(trial.is_paid and not trial.is_right for trial in audit.trials):
                break
        return None, audit

    def _solutions(self, group: Group) -> list[Solution]:
        """Prefer the winners to the ground truth, since the logs show each record that they use."""
        if group.winners:
            return solutions_of(self._world, group.winners)
        if (episode := group.with_the_truth) is None:
            raise DoubtError("No logged chat won it." if group.losers else NO_EVIDENCE)
        solution = solution_of_the_truth(self._world, episode)
        for step in solution.steps:
            name = step.call.name
            if step.is_refused and name in self.tools.writers:
                raise DoubtError(f"The world refuses its ground truth's call of {name}.")
            if step.changes and name in self.tools.doubts:
                raise DoubtError(f"It rests on {name}, and {self.tools.doubts[name]}.")
        if all(Replay.of(self._world, episode).mismatch for episode in group.episodes):
            raise DoubtError("The world does not give the logged replies to any of its chats.")
        return [solution]

    def _draft(self, group: Group, solutions: Sequence[Solution], *, is_strict: bool) -> LoggedTask:
        solution = self._pruned(solutions[0])
        chat = self._closest_chat(group, solution)
        instruction, turns = conversations.split_turns(chat, self.tools.writers)
        if not instruction:
            raise DoubtError("The logs lack its request.")
        if chat.trace.brief and _ends_too_early(chat, solution):
            raise DoubtError("One of its requests stands only in the user's brief.")

        request = conversations.user_words(chat)
        generaliser = Generaliser(solutions, request, chat, self.choices, is_strict=is_strict)
        goal, calls = ToolGoal(changes=generaliser.wanted_changes()), solution.calls
        if self.today.is_hidden_in(group.winners or [chat], generaliser.free):
            raise DoubtError("It depends on the date, which the logs do not show; set `today`.")
        if not solution.changes:
            if any(call.name in self.tools.writers - self.tools.closing for call in calls):
                raise DoubtError(
                    "Its solution makes a write, and yet leaves the records as they were."
                )
            lookup, call = needed_lookup(group.episodes, group.winners, self.tools)
            goal, calls = ToolGoal(lookup=lookup), calls if call in calls else [call, *calls]
        ending = self.endings.of(group.episodes, group.winners, changes=bool(solution.changes))
        goal = goal.model_copy(update={"answer": ending.answer, "decline": ending.decline})
        instruction = f"{instruction} {ending.hint}".strip()

        database = self.database_for(chat)
        assert database.conversation is not None
        user = database.conversation.model_copy(update={"turns": turns, "brief": chat.trace.brief})
        user = conversations.without_answer(user, goal.answer)
        database = database.model_copy(update={"conversation": user})
        task = task_of(self._world.name, group.task_id, instruction, database, goal)
        return LoggedTask(with_solution(self._world, task, calls), solution, chat, generaliser.free)

    def _pruned(self, solution: Solution) -> Solution:
        """Leave out refused calls, repeated reads, and tools that only close the chat."""
        steps: list[Step] = []
        since_write: list[ToolCall] = []
        for step in solution.steps:
            is_idle = step.call in since_write or step.call.name in self.tools.closing
            if step.changes or not (step.is_refused or is_idle):
                steps.append(step)
                since_write = [step.call] if step.changes else [*since_write, step.call]
        return replace(solution, steps=steps)

    def _closest_chat(self, group: Group, solution: Solution) -> ToolEpisode:
        """Return the chat in which most of the solution's calls and values came up."""
        wanted, writers = texts_in([call.arguments for call in solution.writes]), self.tools.writers

        def overlap(episode: ToolEpisode) -> tuple[int, int, bool]:
            tried = texts_in([call.args for call in episode.calls if call.tool in writers])
            made = [ToolCall(call.tool, call.args) for call in episode.calls]
            has_all = all(call in made for call in solution.calls)
            return len(wanted & tried), -len(tried - wanted), has_all

        return max(group.winners or group.episodes, key=overlap)


def _task_id(episode: ToolEpisode) -> str:
    return f"logged-{episode.trace.group or episode.trace.id}"


def _ends_too_early(chat: ToolEpisode, solution: Solution) -> bool:
    """Return whether the chat ended before it came to one of the solution's writes."""
    return not {call.name for call in solution.writes} <= {call.tool for call in chat.calls}
