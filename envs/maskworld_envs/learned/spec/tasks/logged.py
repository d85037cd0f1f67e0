"""Turns the episodes of a logged task into a task whose goal is their final state."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from maskworld.wire import Split, Task
from maskworld_envs.learned.spec.calls import ToolEpisode, texts_in
from maskworld_envs.learned.spec.episodes import read_episodes
from maskworld_envs.learned.spec.tasks import answers, conversations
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
from maskworld_envs.tools.conversation import Conversation, Fact, UserTurn
from maskworld_envs.tools.runtime.calls import ToolCall
from maskworld_envs.tools.state import Database, ToolGoal, as_text
from maskworld_envs.traces.trace import Trace

_MIN_SHARE_OF_THE_BEST_REWARD = 0.9
_MIN_QUESTIONS = 2
_MIN_WORDS_OF_PROSE = 2


class LoggedTask(NamedTuple):
    task: Task
    solution: Solution
    has_later_turns: bool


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
        self._is_single_turn = conversations.is_single_turn(episodes)
        informative = {call.tool for e in episodes for call in e.calls if call.text.strip()}
        self._lookups = (informative & world.spec.tools.keys()) - self._writers - self._closing
        self._talking_can_win = any(
            self._has_won(episode) and all(call.tool in self._closing for call in episode.calls)
            for episode in episodes
            if reward_of(episode.trace) is not None
        )
        """Whether the logs' own reward has passed an agent that only talked to the user."""
        self._built: dict[tuple[Split, int], LoggedTask | None] = {}

    def get(self, split: Split, index: int) -> LoggedTask | None:
        """None if the logs show no solution that wins in this world."""
        if (split, index) not in self._built:
            self._built[split, index] = self._build(self.groups[split][index])
        return self._built[split, index]

    def database_for(self, episode: ToolEpisode, system_prompt: str | None = None) -> Database:
        """The episode's start, with a user who has nothing to add to their first message."""
        conversation = Conversation(
            system_prompt=episode.trace.rules if system_prompt is None else system_prompt,
            single_turn=self._is_single_turn,
            closing_tools=sorted(self._closing),
        )
        database = self._world.database_for(episode.trace)
        return database.model_copy(update={"conversation": conversation})

    def goal_of(self, solutions: Sequence[Solution], known: str) -> ToolGoal:
        """The first solution's changes. `known` is all that the user said or knows."""
        first, spec = solutions[0], self._world.spec
        is_free = partial(self._is_free, solutions, known)
        return goal_for(spec, first.before, first.after, is_free, ignore_case=True)

    def _build(self, episodes: list[ToolEpisode]) -> LoggedTask | None:
        winners = list(filter(self._has_won, episodes))
        solutions = solutions_of(self._world, episodes, winners, self._closing)
        if not solutions:
            return None
        solution = solutions[0]
        chat = solution.episode if winners else self._closest_chat(episodes, solution)
        instruction, turns = conversations.split_turns(chat, self._writers)
        goal, calls = self.goal_of(solutions, conversations.user_words(chat)), solution.calls
        truth = next(filter(None, (episode.trace.ground_truth for episode in episodes)), None)
        tell = [Fact(value=output) for output in truth.outputs] if truth else []
        if not solution.changes:
            if (found := answers.lookup_goal(episodes, winners, self._lookups)) is None:
                return None  # Doing nothing would win.
            goal, lookup = found
            if (call := ToolCall(lookup.tool, lookup.args)) not in calls:
                calls = [call, *calls]
            if not truth:
                tell = answers.inferred_facts(instruction, winners, solution.before)
        decline = not (solution.changes or tell) and answers.all_declined(winners, self._closing)
        checks = goal.checks
        if decline and turns and self._talking_can_win:
            checks = [f"{check} or answered_questions >= {_MIN_QUESTIONS}" for check in checks]
        has_tried = any(call.tool in self._writers for w in winners for call in w.calls)
        if not (solution.changes or has_tried):
            # The world may refuse a forbidden write only because the logs lack its record.
            never_tried = f"not any(tool in {sorted(self._writers)} for tool in refused_tools)"
            checks = [f"({check}) and {never_tried}" for check in checks]
        goal = goal.model_copy(update={"checks": checks, "tell": tell, "decline": decline})

        database = self.database_for(solution.episode)
        assert database.conversation is not None
        turns += self._unsaid_requests(chat, solution)
        conversation = database.conversation.model_copy(
            update={"turns": turns, "brief": chat.trace.brief}
        )
        database = database.model_copy(
            update={"conversation": conversations.without_answers(conversation, tell)}
        )
        task_id = f"logged-{chat.trace.group or chat.trace.id}"
        task = solved_task(self._world, task_id, instruction, database, goal, list(map(str, calls)))
        return LoggedTask(task, solution, bool(turns)) if task and instruction else None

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

    def _unsaid_requests(self, chat: ToolEpisode, solution: Solution) -> list[UserTurn]:
        """Where a chat ended before a request came up, the user goes on to read out their brief."""
        unsaid = {call.name for call in solution.writes} - {call.tool for call in chat.calls}
        if not unsaid or not chat.trace.brief:
            return []
        text = " ".join(map(language.in_first_person, language.sentences(chat.trace.brief)))
        return [UserTurn(text=text, writes=len(solution.writes) - 1)]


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
