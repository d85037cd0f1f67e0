"""Turns the episodes of a logged task into a task whose goal is their final state."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from maskworld.wire import Split, Task
from maskworld_envs.learned.spec.calls import ToolEpisode, texts_in
from maskworld_envs.learned.spec.episodes import read_episodes
from maskworld_envs.learned.spec.tasks import answers, conversations, cues, lookups
from maskworld_envs.learned.spec.tasks.solutions import (
    InducedWorld,
    Solution,
    reward_of,
    solutions_of,
    writing_tools,
)
from maskworld_envs.tools import language
from maskworld_envs.tools.composing.goals import Change, goal_for
from maskworld_envs.tools.composing.solving import solved_task
from maskworld_envs.tools.conversation import Conversation
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.spec.matching import same_items
from maskworld_envs.tools.state import Database, ToolGoal, as_text
from maskworld_envs.traces.trace import Trace

_MIN_SHARE_OF_THE_BEST_REWARD = 0.9
_MIN_SIMILARITY_OF_REQUESTS = 0.6
_MIN_WORDS_OF_PROSE = 2


class LoggedTask(NamedTuple):
    task: Task
    solution: Solution
    has_later_turns: bool


class _Ending(NamedTuple):
    """The parts of a goal that judge the call of `complete_task`."""

    answer: Any = None
    decline: bool = False


class LoggedTasks:
    """Each is built when it is first asked for, on the spec as it then is."""

    def __init__(self, world: InducedWorld, traces: Mapping[Split, Sequence[Trace]]) -> None:
        self._world = world
        self.groups: dict[Split, list[list[ToolEpisode]]] = {}
        """For each task, its episodes."""
        for split in traces:
            by_task = defaultdict(list)
            for episode in read_episodes(traces[split]):
                by_task[episode.trace.group or episode.trace.instruction].append(episode)
            self.groups[split] = list(by_task.values())
        episodes = [e for groups in self.groups.values() for group in groups for e in group]
        rewards = (reward_of(episode.trace) for episode in episodes)
        self._best_reward = max((reward for reward in rewards if reward is not None), default=None)
        self._writers = writing_tools(world.spec)
        self._closing = set(conversations.closing_tools(world.spec, episodes))
        informative = {call.tool for e in episodes for call in e.calls if call.text.strip()}
        others = self._writers | self._closing | {world.completion.name}
        self._lookups = (informative & world.spec.tools.keys()) - others
        self._episodes = episodes
        self._built: dict[tuple[Split, int], LoggedTask | None] = {}

    def get(self, split: Split, index: int) -> LoggedTask | None:
        """Return the task, or None if the logs show no solution, or leave its answer in doubt."""
        if (split, index) not in self._built:
            self._built[split, index] = self._build(self.groups[split][index])
        return self._built[split, index]

    def with_id(self, task_id: str) -> LoggedTask | None:
        for split, groups in self.groups.items():
            for index, group in enumerate(groups):
                if task_id in map(_task_id, group):
                    return self.get(split, index)
        return None

    def database_for(self, episode: ToolEpisode, system_prompt: str | None = None) -> Database:
        """The episode's start, with a user who has nothing to add to their first message."""
        conversation = Conversation(
            system_prompt=episode.trace.rules if system_prompt is None else system_prompt,
            closing_tools=sorted(self._closing),
        )
        database = self._world.database_for(episode.trace)
        return database.model_copy(update={"conversation": conversation})

    def goal_of(self, solutions: Sequence[Solution], known: str) -> ToolGoal:
        """The first solution's changes. `known` is all that the user said or knows."""
        first, spec = solutions[0], self._world.spec
        is_free = partial(self._is_free, solutions, known)
        return goal_for(
            spec,
            first.before,
            first.after,
            is_free,
            partial(_is_unordered, solutions),
            ignore_case=True,
        )

    def _build(self, episodes: list[ToolEpisode]) -> LoggedTask | None:
        winners = list(filter(self._has_won, episodes))
        solutions = solutions_of(self._world, episodes, winners, self._closing)
        if not solutions:
            return None
        solution = solutions[0]
        chat = solution.episode if winners else self._closest_chat(episodes, solution)
        instruction, turns = conversations.split_turns(chat, self._writers)
        if chat.trace.brief and _ends_too_early(chat, solution):
            return None  # Only the brief has the request, and the user must not read that out.
        goal, calls = self.goal_of(solutions, conversations.user_words(chat)), solution.calls
        if not solution.changes:
            if (found := lookups.lookup_goal(episodes, winners, self._lookups)) is None:
                return None  # Doing nothing would win.
            goal, lookup = found
            if (call := ToolCall(lookup.tool, lookup.args)) not in calls:
                calls = [call, *calls]
            if not any(map(self._tries_to_write, winners)):
                # The world may refuse a forbidden write only because the logs lack its record.
                never_tried = f"not any(tool in {sorted(self._writers)} for tool in refused_tools)"
                checks = [f"({check}) and {never_tried}" for check in goal.checks]
                goal = goal.model_copy(update={"checks": checks})
        if (ending := self._ending(instruction, episodes, winners, solution)) is None:
            return None
        goal = goal.model_copy(update=ending._asdict())

        database = self.database_for(solution.episode)
        assert database.conversation is not None
        conversation = database.conversation.model_copy(
            update={"turns": turns, "brief": chat.trace.brief}
        )
        database = database.model_copy(
            update={"conversation": conversations.without_answer(conversation, goal.answer)}
        )
        actions = list(map(str, calls))
        task = solved_task(self._world, _task_id(chat), instruction, database, goal, actions)
        return LoggedTask(task, solution, bool(turns)) if task and instruction else None

    def _ending(
        self,
        instruction: str,
        episodes: Sequence[ToolEpisode],
        winners: Sequence[ToolEpisode],
        solution: Solution,
    ) -> _Ending | None:
        """Return what `complete_task` must be given, or None if the logs leave that in doubt."""
        truth = next(filter(None, (episode.trace.ground_truth for episode in episodes)), None)
        if truth and truth.outputs:
            return _Ending(truth.outputs if len(truth.outputs) > 1 else truth.outputs[0])
        if call := answers.last_call_of(winners, self._world.completion.name):
            ending = _Ending(call.args.get("answer"), call.args.get("status") == "fail")
            return ending if solution.changes or ending != _Ending() else None
        asks_to_be_told = cues.asks_to_be_told(instruction)
        if solution.changes and (truth or not asks_to_be_told):
            return _Ending()
        if not solution.changes:
            wants_change = self._asks_for_a_change(episodes)
            if answers.is_refused(episodes, winners, self._closing, asks_for_a_change=wants_change):
                return _Ending(decline=True)
            is_question = asks_to_be_told if wants_change else answers.may_be_a_question(winners)
            if self._writers and not is_question:
                return None
        answer = answers.inferred_answer(instruction, winners, self._closing)
        return None if answer is None else _Ending(answer)

    def _asks_for_a_change(self, episodes: Sequence[ToolEpisode]) -> bool:
        """Return whether an agent tried a write for this request, or won a similar one with one."""
        if any(map(self._tries_to_write, episodes)):
            return True
        request = _request_of(episodes[0])
        scores = language.similarities(request, self._requests_for_changes)
        return max(scores, default=0) >= _MIN_SIMILARITY_OF_REQUESTS

    @cached_property
    def _requests_for_changes(self) -> list[str]:
        writing = (e for e in self._episodes if self._has_won(e) and self._tries_to_write(e))
        return sorted(set(map(_request_of, writing)))

    def _tries_to_write(self, episode: ToolEpisode) -> bool:
        return any(call.tool in self._writers - self._closing for call in episode.calls)

    def _has_won(self, episode: ToolEpisode) -> bool:
        """In logs with no reward and no ground truth, every episode is taken as a demonstration."""
        trace, best = episode.trace, self._best_reward
        if best is None:
            return trace.ground_truth is None
        return best > 0 and (reward_of(trace) or 0) >= _MIN_SHARE_OF_THE_BEST_REWARD * best

    def _is_free(
        self, solutions: Sequence[Solution], known: str, change: Change, field: str
    ) -> bool:
        """A new record's key, a field on which the winners differ, or the agent's own prose."""
        value, collection = change.fields[field], change.record.collection
        if change.old is None and field == self._world.spec.collections[collection].key:
            return not any(value in call.arguments.values() for call in solutions[0].writes)
        if isinstance(value, dict | list):
            return False
        written = ({_folded(c.fields.get(field)) for c in _like(change, s)} for s in solutions)
        if not all(_folded(value) in values for values in written):
            return not (isinstance(value, str) and _folded(value) in _folded(known))
        return isinstance(value, str) and _is_own_prose(value, solutions[0], known)

    def _closest_chat(self, episodes: Sequence[ToolEpisode], solution: Solution) -> ToolEpisode:
        """With no winner: the chat in which most of the solution's values came up."""
        wanted = texts_in([call.arguments for call in solution.writes])

        def overlap(episode: ToolEpisode) -> tuple[int, int]:
            tried = texts_in([call.args for call in episode.calls if call.tool in self._writers])
            return len(wanted & tried), -len(tried - wanted)

        return max(episodes, key=overlap)


def _task_id(episode: ToolEpisode) -> str:
    return f"logged-{episode.trace.group or episode.trace.id}"


def _request_of(episode: ToolEpisode) -> str:
    """Return the user's first message without its ids, which tell nothing of what they want."""
    words = conversations.user_messages(episode)[0].split()
    return " ".join(word for word in words if not language.identifiers_in(word))


def _ends_too_early(chat: ToolEpisode, solution: Solution) -> bool:
    """Return whether the chat ended before it came to one of the solution's writes."""
    return not {call.name for call in solution.writes} <= {call.tool for call in chat.calls}


def _is_unordered(solutions: Sequence[Solution], change: Change, field: str) -> bool:
    """Return whether the field is a list whose items another winner wrote in another order."""
    value = change.fields[field]
    written = (other.fields.get(field) for s in solutions for other in _like(change, s))
    return any(items != value and same_items(items, value) for items in written)


def _like(change: Change, solution: Solution) -> list[Change]:
    """The solution's changes to the same record, or its new records of the same collection."""
    return [
        other
        for other in solution.changes
        if (other.record.collection, other.old) == (change.record.collection, change.old)
    ]


def _is_own_prose(value: str, solution: Solution, known: str) -> bool:
    """Whether the agent made the text up, so that no other agent could be expected to match it."""
    is_prose = sum(word.isalpha() for word in value.split()) >= _MIN_WORDS_OF_PROSE
    if not is_prose or not any(value in texts_in(call.arguments) for call in solution.writes):
        return False
    trace = solution.episode.trace
    sources = [known, trace.rules, as_text(trace.tools)]
    sources += [as_text(list(table.values())) for table in solution.before.values()]
    return not any(_folded(value) in _folded(source) for source in sources)


def _folded(value: object) -> str:
    """Without letter case, spacing and punctuation, which people and agents copy loosely."""
    if not isinstance(value, str):
        return as_text(value)
    return "".join(filter(str.isalnum, value.replace("\\n", "").casefold()))
