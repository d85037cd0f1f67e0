"""Holds generated tasks against the mined rules: a forbidden request becomes one to decline."""

import itertools
from collections.abc import Iterator
from functools import cached_property, lru_cache

from maskworld.wire import Task
from maskworld_envs.learned.spec.calls import ToolEpisode, texts_in
from maskworld_envs.learned.spec.tasks.conversations import user_words
from maskworld_envs.learned.spec.tasks.logged import Group, LoggedTasks
from maskworld_envs.learned.spec.tasks.policy import (
    Policy,
    PolicyMiner,
    Refusal,
    records_in,
    records_with,
    tools_asked_for,
)
from maskworld_envs.learned.spec.tasks.solutions import (
    DoubtError,
    Dynamics,
    Replay,
    Solution,
    Step,
    calls_in,
    first_state,
    play,
    with_solution,
)
from maskworld_envs.tools.answers.comparing import Mentions
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.state import Record, ToolGoal, as_text
from maskworld_envs.tools.wanted import Lookup

_MAX_WINNERS = 300
"""The rules are verified on the writes of this many tasks."""


class Obedience:
    """Mines each system prompt's rules from the logged tasks, and applies them."""

    def __init__(self, world: Dynamics, logged: LoggedTasks) -> None:
        self._world, self._logged = world, logged
        self.policy_of = lru_cache(maxsize=256)(self._policy_of)

    def obeying(self, task: Task, chat: ToolEpisode) -> Task | None:
        """Return the task as the chat's system prompt has it end, or None if that is in doubt."""
        policy, solution = self.policy_of(chat.trace.rules), self._solution_of(task)
        if "answer" in task.goal and not policy.allows_questions:
            return None
        writes = [step for step in solution.steps if step.changes]
        verdicts = list(map(policy.forbids, writes))
        if all(verdict is False for verdict in verdicts):
            return task
        return self._declined(task, solution, writes[0]) if verdicts == [True] else None

    def forbids(self, chat: ToolEpisode, solution: Solution) -> bool:
        policy = self.policy_of(chat.trace.rules)
        return any(policy.forbids(step) for step in solution.steps if step.changes)

    def is_broken_by(self, task: Task) -> bool:
        """Return whether a stored task's solution breaks a verified rule of its system prompt."""
        return any(self._verdicts_on(task))

    def surely_allows(self, task: Task) -> bool:
        """Return whether no rule of the task's system prompt, verified or not, may forbid it."""
        return all(verdict is False for verdict in self._verdicts_on(task))

    def _verdicts_on(self, task: Task) -> list[bool | None]:
        policy = self.policy_of(task.state.get("conversation", {}).get("system_prompt", ""))
        return [policy.forbids(step) for step in self._solution_of(task).steps if step.changes]

    def _solution_of(self, task: Task) -> Solution:
        calls = [c for c in calls_in(task.solution or ()) if c.name in self._world.signatures]
        return play(self._world, self._world.start(task), calls)

    def _declined(self, task: Task, solution: Solution, write: Step) -> Task | None:
        """Return the task with a refusal as its goal, if a lookup shows why it is forbidden."""
        tools, records = self._logged.tools, records_in(write)
        reads = [step for step in solution.steps[: solution.steps.index(write)] if step.reply]
        showing = [step.call for step in reads if any(r.key in step.reply for r in records)]
        by_key = [call for record in records for call in self._lookups_of(record)]
        if not (calls := [*showing, *by_key]):
            return None
        subjects = sorted({text.lower() for call in calls for text in texts_in(call.arguments)})
        not_tried = sorted(tools.writers - tools.closing)
        lookup = Lookup(tools=sorted(tools.lookups), subjects=subjects, not_tried=not_tried)
        goal = ToolGoal(lookup=lookup, decline=True).model_dump(exclude_defaults=True)
        actions = [*(step.call for step in reads), *([] if showing else by_key[:1])]
        return with_solution(self._world, task.model_copy(update={"goal": goal}), actions)

    def _lookups_of(self, record: Record) -> list[ToolCall]:
        found = self._lookups_by_key.get(record.collection, {})
        return [ToolCall(tool, {name: kind(record.key)}) for (tool, name), kind in found.items()]

    @cached_property
    def _lookups_by_key(self) -> dict[str, dict[tuple[str, str], type]]:
        """Return, by collection, how the winners that declined looked up a record by its key."""
        found: dict[str, dict[tuple[str, str], type]] = {}
        for group, refusal in self._refusals:
            calls = (call for winner in group.winners for call in winner.calls)
            for call, record in itertools.product(calls, refusal.records):
                values = list(map(as_text, call.args.values()))
                if call.tool in self._logged.tools.lookups and values == [record.key]:
                    [(name, value)] = call.args.items()
                    found.setdefault(record.collection, {})[call.tool, name] = type(value)
        return found

    def _policy_of(self, system_prompt: str) -> Policy:
        return self._miner.policy_of(system_prompt)

    @cached_property
    def _miner(self) -> PolicyMiner:
        world, tools = self._world, self._logged.tools
        database = world.database_for(self._logged.all_groups[0].episodes[0].trace)
        refusals = [refusal for _, refusal in self._refusals]
        records = first_state(world, database).records
        return PolicyMiner(tools.writers - tools.closing, records, self._writes(), refusals)

    def _writes(self) -> Iterator[Step]:
        writing = (g.winners[0] for g in self._logged.all_groups if self._has_written(g))
        for winner in itertools.islice(writing, _MAX_WINNERS):
            yield from (s for s in Replay.of(self._world, winner).solution.steps if s.changes)

    def _has_written(self, group: Group) -> bool:
        writers = self._logged.tools.writers - self._logged.tools.closing
        return any(c.tool in writers and not c.error for w in group.winners for c in w.calls)

    @cached_property
    def _refusals(self) -> list[tuple[Group, Refusal]]:
        """Return the tasks whose winners declined a request about records that exist."""
        found, writers = [], self._logged.tools.writers - self._logged.tools.closing
        for group in filter(self._is_declined, self._logged.all_groups):
            chat, words = group.winners[0], user_words(group.winners[0])
            calls = [call for episode in group.episodes for call in episode.calls]
            attempts = [call for call in calls if call.tool in writers and not call.error]
            # A record that the user describes is known only by a loser's write to it.
            keys = set(filter(Mentions(words).has, {key for call in calls for key in call.given}))
            if chat.trace.rules:
                keys.update(key for call in attempts for key in call.given)
            start = first_state(self._world, self._world.database_for(chat.trace))
            if records := records_with(start.records, keys):
                tools = {call.tool for call in attempts} or tools_asked_for(words, writers)
                found.append((group, Refusal(group.task_id, records, tools)))
        return found

    def _is_declined(self, group: Group) -> bool:
        if not group.winners or self._has_written(group):
            return False
        try:
            return self._logged.endings.of(group.episodes, group.winners, changes=False).decline
        except DoubtError:
            return False
