"""Makes seeded random walks, for benchmarks and for comparisons with the real ALFWorld."""

import random
from collections import defaultdict

from maskworld_envs.household.commands import FORMS, PLACE_VERBS, Command, parse
from maskworld_envs.household.goals import is_won
from maskworld_envs.household.rules import admissible_commands, apply, refusal
from maskworld_envs.household.state import House

_VERB_WEIGHTS = {"go": 4, "look": 0.7, "inventory": 0.3, "examine": 1}
_DEFAULT_VERB_WEIGHT = 3


def random_walk(house: House, steps: int, seed: int) -> list[str]:
    """Return random actions, of which about a fifth are refused. Only the last one can win."""
    rng = random.Random(seed)
    actions: list[str] = []
    while len(actions) < steps and not is_won(house):
        command = _random_command(rng, house) if rng.random() < 0.2 else _admissible(rng, house)
        actions.append(str(command))
        house = house if refusal(house, command) else apply(house, command)
    return actions


def commands_by_verb(house: House) -> dict[str, list[Command]]:
    """Group the admissible commands by verb, without `help`, which no model answers."""
    by_verb: dict[str, list[Command]] = defaultdict(list)
    for command in filter(None, map(parse, admissible_commands(house))):
        by_verb[command.verb].append(command)
    del by_verb["help"]
    return by_verb


def _admissible(rng: random.Random, house: House) -> Command:
    by_verb = commands_by_verb(house)
    weights = [_VERB_WEIGHTS.get(verb, _DEFAULT_VERB_WEIGHT) for verb in by_verb]
    [verb] = rng.choices(list(by_verb), weights)
    if verb == "go" and rng.random() < 0.5:  # Otherwise it would mostly visit empty drawers.
        weights = [0.1 + len(house.contents[command.names[0]]) for command in by_verb[verb]]
        return rng.choices(by_verb[verb], weights)[0]
    return rng.choice(by_verb[verb])


def _random_command(rng: random.Random, house: House) -> Command:
    """Return a command that ignores the rules. It favours held and nearby names."""
    verb = rng.choice([verb for verb, form in FORMS.items() if "{}" in form])
    near = [item for place in house.here for item in house.contents[place]]
    held = [house.holding] if house.holding else []
    items = [*near, *held * 3, rng.choice(list(house.scene.items))]
    places = [*house.here * 2, rng.choice(list(house.scene.receptacles))]
    pools_by_verb = {"use": [items], "examine": [items + places], "slice": [items, items]}
    pools = [places] if verb in PLACE_VERBS else pools_by_verb.get(verb, [items, places])
    return Command(verb, tuple(rng.choice(pool) for pool in pools))
