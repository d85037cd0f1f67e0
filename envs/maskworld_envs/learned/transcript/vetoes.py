"""Rules, mined from the logs, that withhold a reward which the model predicts.

Logs hold few near misses of a goal, so the model learns what a win looks like and not what it
takes. A policy would find that free reward.
"""

from collections.abc import Sequence
from typing import Self

from pydantic import BaseModel

from maskworld_envs.audit.commands import verb_of
from maskworld_envs.learned.transcript.context import Exchange
from maskworld_envs.learned.transcript.foreign_names import chosen_name, task_words
from maskworld_envs.learned.transcript.ledger import Ledger
from maskworld_envs.learned.transcript.tokenizer import Tokenizer
from maskworld_envs.learned.transcript.win_conditions import WinCondition, cues_and_facts
from maskworld_envs.traces.trace import Trace


class Vetoes(BaseModel):
    """These are stored in `world.json`, since a world may keep only a sample of its logs."""

    win_conditions: list[WinCondition]
    winning_verbs: list[str]
    rewards_repeat: bool
    """Whether an episode was ever paid twice for the same action."""
    winning_names: dict[str, list[str]] = {}
    """This maps a word to the only names that win the tasks which have it."""

    @classmethod
    def counted_in(cls, traces: Sequence[Trace], conditions: Sequence[WinCondition] = ()) -> Self:
        paid = [[step.action for step in trace.steps if step.reward > 0] for trace in traces]
        return cls(
            win_conditions=list(conditions),
            winning_verbs=sorted({verb_of(action).lower() for own in paid for action in own}),
            rewards_repeat=any(len(set(own)) < len(own) for own in paid),
        )

    def allow(self, tokenizer: Tokenizer, opening: str, exchanges: Sequence[Exchange]) -> bool:
        """Return whether the last step may earn the reward that the model predicts for it.

        A win needs a verb that has won and no foreign name, and must meet the win conditions and
        the registers' goals.
        """
        *earlier, (action, answer) = exchanges
        if answer.ending.reward <= 0:
            return True
        if not answer.ending.done:
            rewarded = (action for action, answer in earlier if answer.ending.reward > 0)
            return self.rewards_repeat or action not in rewarded
        if verb_of(action).lower() not in self.winning_verbs:
            return False
        if self._has_foreign_name(tokenizer, opening, action):
            return False
        steps = [(action, reply.observation) for action, reply in exchanges if reply.ending.valid]
        cues, facts = cues_and_facts(tokenizer, opening, steps)
        needed = (condition for condition in self.win_conditions if condition.cue in cues)
        return facts.issuperset(needed) and _amounts_are_met(tokenizer, opening, steps)

    def _has_foreign_name(self, tokenizer: Tokenizer, opening: str, action: str) -> bool:
        closed = self.winning_names.keys() & task_words(opening)
        name = chosen_name(tokenizer, opening, action) if closed else None
        return name is not None and any(name not in self.winning_names[word] for word in closed)


def _amounts_are_met(tokenizer: Tokenizer, opening: str, steps: Sequence[tuple[str, str]]) -> bool:
    """Return whether these accepted actions and replies reach every amount that wins reach."""
    rare: dict[str, int] = {}
    ledger = Ledger(tokenizer, tokenizer.encode(opening, rare))
    for action, reply in steps if ledger.balances else ():
        posting = ledger.journal.posting(tokenizer.encode(action, rare))
        ledger.post(posting, tokenizer.encode(reply, rare))
    return all(m >= 0 for balance in ledger.balances for m in ledger.goal_margins(balance))
