import asyncio
import json
import random

import pytest

from in_process import run
from maskworld import errors, wire
from maskworld_envs.discovery.planner import strategies
from maskworld_envs.discovery.rules import Condition, Effect, Rule, Rules
from maskworld_envs.household import Household
from maskworld_envs.learned.references.log_statistics import LogStatistics
from maskworld_envs.learned.references.world import ReferencesWorld
from maskworld_envs.simulators.own_world import OwnWorld
from maskworld_envs.simulators.recording import Recording, record
from maskworld_envs.traces.trace import Trace
from maskworld_server.learning.discovery.discovering import Discovery
from maskworld_server.learning.discovery.transitions import transitions
from remote_engine import Engine, says
from support import Scripted, service_of


def bakery(seed):
    """Baking takes two flour and a lit oven. `lucky` only seems to matter, at first."""
    rng, steps = random.Random(seed), []
    state = start = {"flour": 0, "bread": 0, "lit": False, "lucky": seed < 5 or seed % 2 == 0}
    for action in rng.choices(["mill", "light", "bake", "douse"], (4, 1, 3, 1), k=40):
        change = {
            "mill": {"flour": min(state["flour"] + 1, 4)},
            "light": {"lit": True},
            "douse": {"lit": False},
            "bake": state["lit"]
            and state["flour"] >= 2
            and {"flour": state["flour"] - 2, "bread": state["bread"] + 1},
        }[action]
        state = state | (change or {})
        reply = {"observation": "Done." if change else "No.", "valid": bool(change)}
        steps.append({"action": action, "state": state} | reply)
    return Trace(id=str(seed), state=start, steps=steps)


TRACES = list(map(bakery, range(12)))
RULES = Discovery(list(transitions(TRACES))).rules()


def test_the_true_rules_are_kept_and_the_coincidence_is_dropped():
    assert list(map(str, RULES.rules)) == [
        "`bake` needs: flour is at least 2, lit is True; then: bread rises by 1, flour falls by 2.",
        "`douse` then: lit becomes False.",
        "`light` then: lit becomes True.",
        "`mill` then: flour rises by 1.",
    ]
    assert RULES.rules[-1].effects[0].up_to == 4


def test_a_strategy_depends_on_the_state():
    def for_bread(**state):
        found = strategies(RULES, {"flour": 0, "bread": 0, "lit": False} | state)
        return [str(strategy) for strategy in found if "bread" in strategy.goal]

    assert for_bread() == ["To get bread: `mill` 2 times; then `light`; then `bake`."]
    assert for_bread(flour=1, lit=True) == ["To get bread: `mill`; then `bake`."]
    assert for_bread(bread=1) == []


def test_rules_that_need_each_other_give_no_strategy():
    def rule(name, needed):
        need = Condition(fact=needed, at_least=1)
        return Rule(action=name, needs=[need], effects=[Effect(fact=name, add=1)])

    rules = Rules(rules=[rule("hen", "egg"), rule("egg", "hen")])
    assert strategies(rules, {"hen": 0, "egg": 0}) == []


def test_the_file_keeps_any_text_and_names_a_mistake(tmp_path):
    odd = ["no", "a: b, [c]", "# x", "1e3", "2026-01-01", "line\nbreak", "é", "", "tRue", 1.5, True]
    needs = [Condition(fact="$1", one_of=odd), Condition(fact="done", since=("on", "off"))]
    for rules in (RULES, Rules(), Rules(rules=[Rule(action="*", needs=needs)])):
        rules.write(path := tmp_path / "rules.yaml")
        assert Rules.read(path).model_dump() == rules.model_dump()
    path.write_text("rules:\n  - action: bake\n    needs: [{fact: flour, at_lest: 2}]\n")
    with pytest.raises(errors.InvalidRequestError, match=r"rules\.yaml:3.*at_lest"):
        Rules.read(path)


def test_misspelt_names_are_noticed():
    assert RULES.unknown_names(["Bake", "douse", "light", "mill"], TRACES[0].state) == []
    assert RULES.unknown_names(["bake", "douse", "light"], ["flour", "lit"]) == ["bread", "mill"]


def play(actions, *, large=False, grounding="checked"):
    """With a model that says yes to everything, and changes nothing."""

    async def scenario():
        request = wire.ResetRequest(world="w", episode_id="e", seed=0, grounding=grounding)
        replies = [await service.reset(request)]
        for action in actions:
            replies.append(await service.step(wire.StepRequest(episode_id="e", action=action)))
        return replies, (await service.state("e")).facts, backend.questions

    world = ReferencesWorld("w", LogStatistics.of(TRACES), {"train": TRACES, "test": []})
    world.discovered = RULES
    backend = Scripted(lambda q: "No." if len(q.canvas) > 1 else "⟦unchanged⟧Done.", large)
    service = service_of(world, backend, cached_episodes=0)  # Each step rebuilds the state.
    return asyncio.run(scenario())


def test_a_learned_world_is_held_to_its_rules_and_offers_them_as_hints():
    (opening, early, *_, baked), state, _ = play(["bake", "mill", "mill", "light", "bake"])
    assert opening.info["rules"] == list(map(str, RULES.rules))
    assert "To get bread: `mill` 2 times; then `light`; then `bake`." in opening.info["hints"]
    assert (early.observation, early.info["source"], early.info["anchored"]) == (
        "No.",
        "repaired",
        0,
    )
    assert early.info["reason"] == "`bake` needs: flour is at least 2"
    assert (baked.info["valid"], baked.info["source"]) == (True, "model")
    assert (state["bread"], state["flour"]) == ("1", "0")


def test_under_free_the_rules_only_report():
    (_, baked, _), state, questions = play(["bake", "mill"], large=True, grounding="free")
    assert (baked.info["valid"], baked.info["consistent"], state["flour"]) == (True, False, "0")
    assert "must be refused" not in str(questions[0].context)


def test_a_large_model_reads_them_in_its_prompt():
    question = play(["bake"], large=True)[2][0]
    assert str(RULES.rules[0]) in question.briefing.rules
    assert "must be refused: `bake` needs: flour" in "".join(question.context.state[-1])


def test_household_traces_give_alfworlds_preconditions():
    def steps(**settings):
        return list(transitions(list(record(OwnWorld(Household()), Recording(**settings)))))

    rules = Discovery(steps(episodes=80)).rules()
    needs = {rule.action: list(map(str, rule.needs)) for rule in rules.rules}
    assert "$1/done has take since any move" in needs["move"]
    assert "done does not have take since any move" in needs["take"]
    unseen = steps(episodes=40, split="test")
    objected = {
        ok: [bool(rules.objection(s.before)) for s in unseen if s.accepted == ok] for ok in (0, 1)
    }
    assert sum(objected[False]) > 0.8 * len(objected[False])
    assert sum(objected[True]) < 0.05 * len(objected[True])


def test_the_command_verifies_a_models_proposals_and_spares_an_edited_file(tmp_path):
    logs, out = tmp_path / "logs.jsonl", tmp_path / "rules.yaml"
    logs.write_text("".join(f"{trace.model_dump_json()}\n" for trace in TRACES))
    false, malformed = {"fact": "bread", "at_least": 1}, {"fact": "lit"}
    with Engine() as engine:
        engine.replies = [says(json.dumps({"conditions": [false, malformed]}))]
        result = run("discover", logs, "--out", out, "--backend-url", engine.url, "--model", "m")
    assert "The model proposed 1." in result.stderr
    assert Rules.read(out).model_dump() == RULES.model_dump()
    assert "To get bread" in result.stdout
    assert "--force" in run("discover", logs, "--out", out).stderr


def test_a_proposal_that_only_a_model_makes_can_win():
    def episode(seed):
        steps = [
            {"action": json.dumps({"name": "pay", "arguments": {"amount": n}}), "valid": n <= 90}
            for n in random.Random(seed).sample(range(60 if seed < 6 else 120), 20)
        ]
        return Trace(id=str(seed), group=str(seed), steps=[s | {"observation": "."} for s in steps])

    steps = list(transitions(list(map(episode, range(12)))))
    guess = Condition(fact="$amount", at_most=90, proposed_by="m")
    for suggestions, expected in (({}, []), ({"pay": [guess]}, ["m"])):
        needs = (n for rule in Discovery(steps, 5, suggestions).rules().rules for n in rule.needs)
        assert [need.proposed_by for need in needs if need.fact == "$amount"] == expected


@pytest.mark.peer
def test_crafter_from_ten_demonstrations():
    pytest.importorskip("crafter")
    from crafter_rules import Crafter, play, score

    traces = list(record(game := Crafter(), Recording(10)))
    rules = Discovery(list(transitions(traces))).rules()
    assert score(rules)["precision"] >= 0.95
    assert score(rules)["recall"] >= 0.8
    won = next(trace for trace in traces if trace.steps[-1].reward)
    assert game.wins(won.scenario, [step.action for step in won.steps])
    assert play(game, 1, rules) > play(game, 1)
