"""Scores an induced spec on held-out episodes, tool by tool, and judges whether to train on it."""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from maskworld_envs.learned.spec.calls import Call, ToolEpisode
from maskworld_server.learning.spec.assembly import recordings_of, world_of
from maskworld_server.learning.spec.induction import Induced
from maskworld_server.learning.spec.replay import Replayed, recall, replay

Status = Literal["explained", "partly explained", "effect guessed", "guessed", "left to the model"]

MIN_ACCURACY = 0.75
_MIN_EXPLAINED = 0.9
_MIN_CALLS_TO_JUDGE = 5
_MIN_HELD_OUT = 20


@dataclass(frozen=True)
class Tally:
    """This counts how many calls to each tool got the logged reply."""

    right: Counter[str]
    total: Counter[str]

    @classmethod
    def of(cls, results: Iterable[tuple[Call, bool]]) -> "Tally":
        tally = cls(Counter(), Counter())
        for call, is_right in results:
            tally.right[call.tool] += is_right
            tally.total[call.tool] += 1
        return tally

    @classmethod
    def of_replay(cls, replayed: Iterable[Replayed]) -> "Tally":
        return cls.of((step.call, step.is_right) for step in replayed)

    def count(self, tools: Iterable[str]) -> int:
        return sum(self.total[tool] for tool in tools)

    def share(self, tools: Sequence[str]) -> float | None:
        total = self.count(tools)
        return sum(self.right[tool] for tool in tools) / total if total else None


@dataclass(frozen=True)
class HeldOut:
    cold: Tally
    """This is the tally of a world that knows nothing of the held-out episodes."""
    given_records: Tally
    """This is the tally of the same tools, on the records that those episodes show."""
    recall: Tally


def score_held_out(
    induced: Induced, replayed: Sequence[Replayed], test: Sequence[ToolEpisode]
) -> HeldOut:
    """`induced` and `replayed` must know nothing of `test`."""
    cold = world_of(induced, recordings_of(induced, replayed))
    informed = world_of(induced.with_records_of([*induced.episodes, *test]))
    return HeldOut(
        cold=Tally.of_replay(replay(cold, test)),
        given_records=Tally.of_replay(replay(informed, test)),
        recall=Tally.of(recall(induced.episodes, test)),
    )


def status_of(tool: str, induced: Induced, logged: Tally) -> Status:
    """`logged` tallies the spec's own replies, without recordings, on all the logs."""
    share, has_hole = logged.share([tool]), "output" in induced.spec["tools"][tool]
    if share is None:
        return "guessed" if "reply" in induced.spec["tools"][tool] else "left to the model"
    if share >= _MIN_EXPLAINED and not has_hole:
        return "effect guessed" if induced.notes[tool].is_effect_guessed else "explained"
    is_open = has_hole and "reply" not in induced.spec["tools"][tool]
    return "left to the model" if is_open else "partly explained"


def reasons_not_to_train(
    tally: Tally, tools: Sequence[str], writers: Container[str], *, has_records: bool
) -> list[str]:
    """Say in clauses why the tools are too inexact, by their `tally` on held-out calls."""
    reasons = []
    if not has_records:
        reasons.append("the replies show no records, so the world has no state to keep consistent")
    # So few calls cannot tell a rare mistake from a common one, so all of them must be right.
    if (count := tally.count(tools)) < _MIN_HELD_OUT and tally.share(tools) != 1:
        wrong = ", and the spec gets some of them wrong" if count else ""
        return [*reasons, f"only {count} calls were held out{wrong}"]
    for kind, group in (("calls", tools), ("writes", [t for t in tools if t in writers])):
        share = tally.share(group) or 0
        if tally.count(group) >= _MIN_CALLS_TO_JUDGE and share < MIN_ACCURACY:
            reasons.append(
                f"the spec gets {share:.0%} of held-out {kind} right, even given their records "
                f"(under {MIN_ACCURACY:.0%})"
            )
    return reasons
