"""Finds out what each tool does, by replaying a sample of its logged calls on the world."""

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass

from maskworld_envs.learned.spec.calls import ToolEpisode, same_reply
from maskworld_envs.learned.spec.conventions import verb_of
from maskworld_envs.learned.spec.recordings import JOURNAL_KEY
from maskworld_envs.learned.spec.tasks.conversations import closing_tools
from maskworld_envs.learned.spec.tasks.solutions import Dynamics, Replay

_CALLS_A_TOOL = 25
_MIN_SHARE_EXPLAINED = 0.8


@dataclass(frozen=True)
class Toolset:
    """The tools of a world, by what they do."""

    writers: Set[str]
    lookups: Set[str]
    closing: Set[str]
    """Chats end after these tools, as after a hand-over."""
    doubts: dict[str, str]
    """This says, for each tool that the logs do not confirm, what is wrong with it."""
    left_out: dict[str, str]
    """This says why a tool is in no generated task: it is in doubt, or its effect is guessed."""

    @classmethod
    def of(cls, world: Dynamics, episodes: Sequence[ToolEpisode], guessed: Set[str]) -> "Toolset":
        """No logged read shows what the `guessed` writes do."""
        calls, explained = Counter[str](), Counter[str]()
        accepted, writers, changing = set[str](), set[str](), set[str]()
        for episode in episodes:
            if all(calls[c.tool] >= _CALLS_A_TOOL for c in episode.calls if c.error is None):
                continue
            calls[world.completion.name] = _CALLS_A_TOOL  # It is never replayed.
            for call, step in Replay.of(world, episode).pairs():
                calls[call.tool] += 1
                explained[call.tool] += not step.is_recorded and same_reply(step.reply, call.text)
                if not step.is_refused:
                    accepted.add(call.tool)
                for change in step.changes:
                    writers.add(call.tool)
                    if JOURNAL_KEY not in change.record:
                        changing.add(call.tool)

        tools = world.signatures.keys() - {world.completion.name}
        only_journaled = writers - changing
        writers |= {tool for tool in tools - accepted if verb_of(tool) != "read"}
        closing = (closing_tools(episodes) & accepted) - changing
        informative = {call.tool for e in episodes for call in e.calls if call.text.strip()}
        doubts = {}
        for tool in sorted(tools):
            if not calls[tool]:
                doubts[tool] = "no logged call of it succeeded"
            elif (share := explained[tool] / calls[tool]) < _MIN_SHARE_EXPLAINED:
                doubts[tool] = f"only {share:.0%} of its logged replies are explained"
        lookups = (informative & tools) - writers - closing
        unseen = sorted({*guessed, *only_journaled})
        left_out = dict.fromkeys(unseen, "no logged read shows its effect") | doubts
        return cls(writers, lookups, closing, doubts, left_out)
