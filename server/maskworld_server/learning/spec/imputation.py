"""Completes the records that the logs show only in part, by hot-deck imputation.

A record takes its missing fields from a complete one. If that breaks a logged reply, as when a
search would now list the record, it tries another donor.
"""

import random
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from maskworld_envs.learned.spec.calls import parse_reply, texts_in
from maskworld_envs.tools.state import Record
from maskworld_server.learning.spec.assembly import world_of
from maskworld_server.learning.spec.database import Databases
from maskworld_server.learning.spec.induction import Induced
from maskworld_server.learning.spec.replay import Replayed, replay

_ROUNDS = 4


def impute(induced: Induced, replayed: list[Replayed]) -> tuple[Induced, list[Replayed]]:
    """Complete the partial records, and return the new `Induced` with its replay.

    The arguments come back unchanged if no completion keeps every right reply right.
    """
    partial = list(_partial_records(induced, replayed))
    rng = random.Random(0)
    guesses = {record.address: _completion(record, donors, rng) for record, donors in partial}
    for rounds_left in reversed(range(_ROUNDS + 1)) if partial else ():
        candidate = _with_records(induced, guesses.values())
        steps = list(replay(world_of(candidate), induced.episodes))
        pairs = zip(replayed, steps, strict=True)
        if not (broken := [new for old, new in pairs if old.is_right and not new.is_right]):
            return candidate, steps
        suspects = set().union(*map(_values_in_doubt, broken))
        for record, donors in partial:
            if record.key in suspects and rounds_left > 1:
                guesses[record.address] = _completion(record, donors, rng)
            elif record.key in suspects:
                guesses.pop(record.address, None)
    return induced, replayed


def _completion(record: Record, donors: Sequence[Record], rng: random.Random) -> Record:
    return Record(*record.address, rng.choice(donors) | record)


def _partial_records(
    induced: Induced, replayed: Sequence[Replayed]
) -> Iterator[tuple[Record, list[Record]]]:
    """Yield each partial record with its donors, which are the complete records of its kind.

    A record that is only a key is not completed, so that no search lists it.
    """
    for name, table in induced.databases.shared.items():
        whole = _usual_fields(induced, replayed, name)
        donors = [record for record in table.values() if record.keys() == whole]
        for record in table.values() if donors else ():
            if len(record) > 1 and record.keys() < whole:
                yield record, donors


def _usual_fields(induced: Induced, replayed: Sequence[Replayed], name: str) -> frozenset[str]:
    """Return the fields that the fullest read always shows. Others are optional, not missing."""
    always: dict[str, frozenset[str]] = {}
    for call in (step.call for step in replayed if not induced.catalog.is_write(step.call)):
        for record in (r for r in induced.catalog.sightings(call) if r.collection == name):
            always[call.tool] = always.get(call.tool, frozenset(record)).intersection(record)
    return max(always.values(), key=len, default=frozenset())


def _with_records(induced: Induced, records: Collection[Record]) -> Induced:
    tables = {name: dict(table) for name, table in induced.databases.shared.items()}
    for record in records:
        tables[record.collection][record.key] = record
    return replace(induced, databases=Databases(tables))


def _values_in_doubt(step: Replayed) -> set[str]:
    """Return the call's arguments, and the values that only the logged or only our reply holds."""
    ours = texts_in(parse_reply(step.turn.rules_text)[0])
    return step.call.given | (ours ^ texts_in(step.call.reply))
