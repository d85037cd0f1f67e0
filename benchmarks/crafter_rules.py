"""Scores discovered rules against Crafter's own table, and tests their hints on one agent.

python benchmarks/crafter_rules.py [--seeds 1 2 3] [--games 30]
"""

import argparse
import json
import random
import statistics

from maskworld_envs.discovery.planner import location_conditions, strategies
from maskworld_envs.simulators.crafter import Crafter
from maskworld_envs.simulators.recording import Recording, record
from maskworld_server.learning.discovery.discovering import Discovery
from maskworld_server.learning.discovery.transitions import transitions

AGENT_STEPS = 300
FOLLOWS_HINTS = 0.8


def table():
    """Return the claims of the game's `data.yaml`. A resource that stays put claims no change."""
    from crafter import constants

    claims = set()
    for source, rule in constants.collect.items():
        action = f"do {source}"
        claims |= {(action, "needs", item, n) for item, n in rule["require"].items()}
        claims |= {(action, "adds", item, n) for item, n in rule["receive"].items()}
        claims |= {(action, "leaves", rule["leaves"])} if rule["leaves"] != source else set()
    for verb in ("place", "make"):
        for name, rule in getattr(constants, verb).items():
            action = f"{verb}_{name}"
            claims |= {(action, "needs", item, n) for item, n in rule["uses"].items()}
            claims |= {(action, "adds", item, -n) for item, n in rule["uses"].items()}
            claims |= {(action, "on", material) for material in rule.get("where", ())}
            claims |= {(action, "near", bench) for bench in rule.get("nearby", ())}
            made = ("adds", name, rule["gives"]) if verb == "make" else ("leaves", name)
            claims.add((action, *made))
    return claims


def claims_of(rules):
    """Translate rules into the table's claims. A need that it cannot express counts as wrong."""
    claims = set()
    for rule in rules.rules:
        action = " ".join([rule.action, *(rule.when.one_of if rule.when else ())])
        for need in rule.needs:
            name = need.fact.rpartition("/")[2]
            if name == "facing" and need.one_of:
                claims |= {(action, "on", material) for material in need.one_of}
            elif need.has or need.at_least:
                claims.add(
                    (action, "near", need.has)
                    if need.has
                    else (action, "needs", name, need.at_least)
                )
            else:
                claims.add((action, str(need)))
        for effect in rule.effects:
            name, left = effect.fact.rpartition("/")[2], effect.becomes or effect.gains
            claims.add((action, "leaves", left) if left else (action, "adds", name, effect.add))
    return claims


def score(rules):
    truth, found = table(), claims_of(rules)
    actions = {claim[0] for claim in truth}
    judged = {claim for claim in found if claim[0] in actions}
    return {
        "precision": len(judged & truth) / len(judged),
        "recall": len(judged & truth) / len(truth),
        "in_table": len(truth),
        "wrong": sorted(judged - truth, key=str),
        "missed": sorted(truth - judged, key=str),
        "outside_the_table": sorted(found - judged, key=str),
    }


def play(game, seed, rules=None):
    """Return the score of an agent that can walk up to things, and otherwise knows nothing.

    It acts at random. Given rules, it mostly takes the first step of one of the two shortest hints.
    """
    state, rng = game.start({"seed": seed})["state"], random.Random(seed)
    things = ["tree", "stone", "coal", "iron", "diamond", "water", "grass", "cow", "zombie"]
    blind = [("do", [thing]) for thing in things]
    blind += [(a, []) for a in game.actions if a.startswith(("place", "make", "sleep"))]
    steps, land = 0, game.player.map
    while steps < AGENT_STEPS:
        action, places = rng.choice(blind)
        if rules and rng.random() < FOLLOWS_HINTS and (hints := strategies(rules, state)):
            rule = rng.choice(hints[:2]).steps[0]
            action, places = rule.action, [p for c in location_conditions(rule) for p in c.one_of]
        for _ in range(20):
            arrived = not places or land.facing in places
            move = action if arrived else land.towards(lambda at, to=places: land.seen(at) in to)
            step, steps = game.step(move or game.player.wander(rng)), steps + 1
            state = step.state
            if step.done or steps == AGENT_STEPS:
                return game.score
            if arrived or not move:
                break
    return game.score


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3], help="of ten each")
    parser.add_argument("--games", type=int, default=30, help="with the first seed's rules")
    arguments, game, found = parser.parse_args(), Crafter(), []
    for seed in arguments.seeds:
        steps = list(transitions(list(record(game, Recording(10, seed)))))
        found.append(Discovery(steps).rules())
        print(json.dumps({"seed": seed, "steps": len(steps)} | score(found[-1])), flush=True)
    if seeds := range(1, 2 * arguments.games, 2):
        alone, hinted = ([play(game, seed, rules) for seed in seeds] for rules in (None, found[0]))
        gains = [with_ - without for without, with_ in zip(alone, hinted, strict=True)]
        means = {"reward": alone, "with_hints": hinted, "gain": gains}
        margin = 1.96 * statistics.stdev(gains) / len(gains) ** 0.5
        print(json.dumps({k: statistics.fmean(v) for k, v in means.items()} | {"margin": margin}))


if __name__ == "__main__":
    main()
