"""Builds a `SpecWorld` from an induced spec, and records the replies that the spec gets wrong."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from maskworld.wire import Split
from maskworld_envs.learned.rewards import Rewards
from maskworld_envs.learned.spec.files import Logged, Rows
from maskworld_envs.learned.spec.json_style import json_style_of
from maskworld_envs.learned.spec.recordings import Recording
from maskworld_envs.learned.spec.world import SpecWorld
from maskworld_envs.tools.spec.models import Spec
from maskworld_envs.traces.trace import Trace
from maskworld_server.learning.spec.database import Tables
from maskworld_server.learning.spec.induction import Induced, keys_created
from maskworld_server.learning.spec.replay import Replayed


def world_of(
    induced: Induced,
    recordings: Sequence[Recording] = (),
    episodes: Mapping[Split, Sequence[Trace]] | None = None,
    rewards: Rewards | None = None,
) -> SpecWorld:
    """Build a playable world from the induced spec and the reconstructed records."""
    databases, shared = induced.databases, _rows(induced.databases.shared)
    collections = {
        name: settings | {"records": shared.get(name, [])}
        for name, settings in induced.spec["collections"].items()
    }
    new_ids = {e.trace.id: keys_created(e, induced.new_keys) for e in induced.episodes}
    logged = Logged(
        json_style=json_style_of(call.text for e in induced.episodes for call in e.calls),
        starts={task: _rows(tables) for task, tables in databases.by_task.items()},
        new_ids={id_: keys for id_, keys in new_ids.items() if keys and databases.by_task},
        recordings=list(recordings),
        guessed_effects=sorted(t for t, notes in induced.notes.items() if notes.is_effect_guessed),
    )
    comments = {tool: notes.as_comments() for tool, notes in induced.notes.items()}
    spec = Spec.model_validate(induced.spec | {"collections": collections})
    return SpecWorld(spec, logged, episodes or {"train": [], "test": []}, comments, rewards)


def recordings_of(induced: Induced, replayed: Iterable[Replayed]) -> list[Recording]:
    """Record the logged reply of each call that the spec got wrong.

    A write is left out if its logged reply could contradict the world's state.
    """

    def may_record(step: Replayed) -> bool:
        return not induced.catalog.is_write(step.call) or _is_safe(induced, step)

    return recordings_where(replayed, may_record)


def recordings_where(
    replayed: Iterable[Replayed], may_record: Callable[[Replayed], bool]
) -> list[Recording]:
    """Record the logged reply of each wrongly answered call that `may_record` accepts."""
    found: dict[tuple[int, str, str], Recording] = {}
    replayed = list(replayed)
    # Where the same call in the same state once got the spec's reply, that reply stands.
    confirmed = {step.situation for step in replayed if step.is_right}
    for step in replayed:
        call = step.call
        if step.situation in confirmed or not may_record(step):
            continue
        refused = call.error is not None
        new = Recording.of(step.state, call.signature, step.turn.rules_text, call.text, refused)
        found.setdefault((new.seed, new.call, new.exact), new)
    return list(found.values())


def _is_safe(induced: Induced, write: Replayed) -> bool:
    """Return whether the write was accepted, and its reply shows no record and no new key."""
    call = write.call
    return (
        write.turn.reason is None
        and not induced.catalog.sightings(call)
        and call.tool not in induced.creations
    )


def _rows(tables: Tables) -> Rows:
    return {name: [dict(row) for row in table.values()] for name, table in tables.items() if table}
