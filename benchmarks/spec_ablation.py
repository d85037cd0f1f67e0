"""Switches off each optional part of induction in turn, and lists the logs whose scores fall.

python benchmarks/spec_ablation.py DATA [PART ...]

A score is the share of real replies: on the logs themselves, and on each of the suite's checks.
A part is tried only on logs for which it returns something, and only until two of them need it.
"""

import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from types import NoneType
from unittest import mock

from maskworld_envs.learned.spec.episodes import read_episodes
from maskworld_server.learning import spec
from maskworld_server.learning.spec.assembly import recordings_of, world_of
from maskworld_server.learning.spec.induction import Induced, induce
from maskworld_server.learning.spec.paging import Paging
from maskworld_server.learning.spec.replay import Replayed, replay
from maskworld_server.learning.spec.verification import verify
from spec_suites import AGENTDOJO, SERVICES, WORKBENCH, Suite, read, suite_named

PARTS = {
    "arithmetic": "explain_number",
    "atoms": "_about_input _about_columns _about_relations _about_category _about_numbers",
    "creation": "_entity_by_names _chosen_key",
    "database": "_was_created",
    "effects": "_setter _by_argument_names",
    "entities": "_lists_own_table _chooses_key",
    "filters": "_text_searches filter_by_name",
    "guards": "Guesser._missing_arguments Guesser._checks_of_other_tools Guesser._unknown_members",
    "maps": "map_site induce_assignment",
    "matches": "branch",
    "memberships": "induce_membership_change",
    "paging": "sort_field Paging.among",
    "replies": "guess_reply _undercounts _record_shown _Builder._shown_records",
    "searches": "_single_result _Learner._exclude_partial_records",
    "sites": "SiteFinder._entries SiteFinder._scope SiteFinder._key_argument "
    "SiteFinder._composite_key SiteFinder._may_be_singleton group_argument",
    "terms": "_members",
    "values": "Synthesizer._varying_object Synthesizer._edited_list Synthesizer._text",
    "writers": "_votes_on_changes",
}
ENOUGH_USERS = 2
EMPTIABLE = (bool, tuple, list, dict, Paging)


def suites(data: Path) -> Iterator[tuple[str, Suite]]:
    for name in (*AGENTDOJO, *SERVICES, "kennel-enciphered", "retail", "airline", *WORKBENCH):
        yield name, suite_named(name, data)
    for name in ("apibank", "bfcl"):  # Each episode has records of its own, so nothing is held out.
        yield name, Suite(read(data / f"{name}.jsonl"), {})


@contextmanager
def replaced(part: str, by: Callable[..., object]) -> Iterator[None]:
    """Call `by` in place of the part, with that call as its argument, in every module."""
    path, _, name = f"{spec.__name__}.{part}".rpartition(".")
    owner = pkgutil.resolve_name(path)
    original = getattr(owner, name)

    def replacement(*arguments, **options):
        return by(partial(original, *arguments, **options))

    modules = [module for key, module in sys.modules.items() if key.startswith(spec.__name__)]
    with ExitStack() as stack:
        for holder in {owner, *(m for m in modules if getattr(m, name, None) is original)}:
            stack.enter_context(mock.patch.object(holder, name, replacement))
        yield


def scores(induced: Induced, suite: Suite) -> list[float]:
    def percent(steps: list[Replayed]) -> float:
        return round(100 * sum(step.is_right for step in steps) / len(steps), 1)

    induced, replayed = verify(induced)
    world = world_of(induced, recordings_of(induced, replayed))
    checks = (list(replay(world, read_episodes(check))) for check in suite.checks.values())
    return list(map(percent, [replayed, *checks]))


def parts_in_use(parts: list[str], suite: Suite) -> tuple[Induced, dict[str, type]]:
    """Induce a spec, and give the type of the empty result for each part that found something."""
    used = {}

    def noting(part: str, call: Callable[[], object]) -> object:
        result = list(result) if isinstance(result := call(), Iterator) else result
        empty = type(result) if isinstance(result, EMPTIABLE) else NoneType
        if result != empty():
            used[part] = empty
        return result

    with ExitStack() as stack:
        for part in parts:
            stack.enter_context(replaced(part, partial(noting, part)))
        return induce("learned", read_episodes(suite.logs)), used


def main(data: Path, parts: list[str]) -> None:
    users: dict[str, list[str]] = {part: [] for part in parts}
    for name, suite in suites(data):
        undecided = [part for part in parts if len(users[part]) < ENOUGH_USERS]
        whole, used = parts_in_use(undecided, suite)
        print(name, baseline := scores(whole, suite), flush=True)
        for part, empty in used.items():
            with replaced(part, lambda _, empty=empty: empty()):
                induced = induce("learned", read_episodes(suite.logs))
            if (induced.spec, induced.databases) != (whole.spec, whole.databases):
                print(f"  without {part}: {(found := scores(induced, suite))}", flush=True)
                users[part] += [name] * any(map(float.__lt__, found, baseline))
    for part, names in users.items():
        print(f"{part} is needed by: {', '.join(names) or 'none'}")


if __name__ == "__main__":
    every = [f"{module}.{name}" for module, names in PARTS.items() for name in names.split()]
    main(Path(sys.argv[1]), sys.argv[2:] or every)
