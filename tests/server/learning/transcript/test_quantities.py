"""Refusals, registers and spelling, as they are learned from raw logs."""

import asyncio
import math
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from depot import GOODS, PLACES, Depot, depot_logs
from maskworld_envs import BLANK, Briefing, Conditions
from maskworld_envs.learned.rewards import Rewards
from maskworld_envs.learned.storage import load_world
from maskworld_envs.learned.transcript.context import Answer, TranscriptContext
from maskworld_envs.learned.transcript.ledger import Ledger
from maskworld_envs.learned.transcript.spelling import Spelling
from maskworld_envs.learned.transcript.tokenizer import Ending
from maskworld_envs.learned.transcript.vetoes import Vetoes
from maskworld_envs.learned.transcript.world import TranscriptWorld
from maskworld_envs.traces.trace import Trace, Transition
from maskworld_server.backends.backend import FillRequest
from maskworld_server.backends.transcript.backend import TranscriptBackend
from maskworld_server.backends.transcript.checkpoint import SIZES, TranscriptModel
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.backends.transcript.readings import cover
from maskworld_server.backends.transcript.transcripts import Transcripts
from maskworld_server.learning.methods import LearnData
from maskworld_server.learning.transcript import method
from maskworld_server.learning.transcript.rows import TrainingData
from maskworld_server.learning.transcript.trainer import TrainConfig, train
from maskworld_server.learning.transcript.vocabulary import train_tokenizer

HELD_OUT = list(depot_logs(range(5000, 5060), flags=True))


@pytest.fixture(scope="module")
def depot():
    return method.world_of("depot", LearnData(list(depot_logs(range(600))), [], 0, Rewards()))


def test_refusals_are_told_from_successes_and_answers_with_no_flags(depot):
    steps = [step for trace in HELD_OUT for step in trace.steps]
    assert len({step.observation[:9] for step in steps if not step.valid}) >= 5
    for step in steps:
        assert depot.tokenizer.refuses(step.action, step.observation) != step.valid, step


def test_an_accepted_check_does_not_pay_for_a_worded_refusal(depot):
    rewards = Rewards.model_validate({"goals": [{"checks": [{"accepted": "build *"}]}]})
    world = TranscriptWorld("depot", depot.tokenizer, depot.episodes, rewards, depot.vetoes)
    turn = world.prepare(world.start(world.generate(0)), "build oven", Conditions(checked=True))
    refused = world.resolve(turn, "You lack the parts for the oven.")
    assert (refused.valid, world.success(refused.state)) == (False, False)
    assert world.success(world.resolve(turn, "You finish the oven.").state)


def test_a_refusal_earns_no_predicted_reward(depot):
    turn = depot.prepare(depot.start(depot.generate(0)), "drop 2 log", Conditions())
    answer = Answer("Show me 2 logs!", Ending(reward=1, done=True))
    assert not depot.finished(depot.resolve(turn, str(answer)).state)


def test_a_win_is_vetoed_while_the_registers_fall_short_of_the_goal(depot):
    vetoes = Vetoes.counted_in(depot.episodes["train"])
    world = TranscriptWorld("depot", depot.tokenizer, depot.episodes, Rewards(), vetoes)
    wins = [trace for trace in HELD_OUT if trace.steps[-1].done]
    verb = wins[0].steps[-1].action.split()[0]
    claimed = [
        case
        for trace in wins
        for case in world.follow(trace)
        if case.transition.valid and case.transition.action.startswith(verb)
    ]
    assert {case.transition.done for case in claimed} == {False, True}
    for case in claimed:
        turn = world.prepare(case.state, case.transition.action, Conditions(checked=True))
        answer = Answer(case.transition.observation, Ending(reward=1, done=True))
        assert world.resolve(turn, str(answer)).state.vetoed != case.transition.done


def test_the_registers_foresee_each_shortage_and_each_win(depot):
    tokenizer, shortages = depot.tokenizer, 0
    for trace in HELD_OUT:
        episode = TokenEpisode.encode(tokenizer, trace)
        ledger = Ledger(tokenizer, episode.opening)
        for logged, step in zip(trace.steps, episode.steps, strict=True):
            posting = ledger.journal.posting(step.action)
            covers = [cover(ledger, balance, posting) for balance in ledger.balances]
            if logged.action.startswith(("take", "drop")):
                assert any(found.is_short for found in covers) != logged.valid, logged
                shortages += not logged.valid
            if logged.action.startswith("build") and not logged.valid:
                assert any(found.is_overdrawn for found in covers), logged
            if logged.valid:
                assert any(found.meets_goal for found in covers) == logged.done, logged
                ledger.post(posting, step.reply)
    assert shortages > 100


def test_a_determined_world_has_no_first_sights(depot):
    assert not any(flag for trace in HELD_OUT for flag in depot.first_sights(trace))


def test_the_ledger_remembers_what_has_left_the_window(depot):
    game, exchanges = Depot(1), []
    walks = (f"walk to {place}" for place in PLACES * 120)
    for action in (next(walks), *(f"take 1 {good}" for good in GOODS), *walks):
        step = game.step(action)
        exchanges.append((action, Answer(step.observation)))
    encoding = Transcripts(depot.tokenizer).encode(game.opening, tuple(exchanges))
    assert encoding.first_step > len(GOODS)
    bag = {tuple(depot.tokenizer.encode(good, {})) for good in +game.bag}
    assert bag
    assert bag in [set(balance.held()) for balance in encoding.transcript.ledger.balances]


def test_the_parts_of_a_word_are_the_tokens_of_its_name():
    def episode(number, colour):
        reply = f"Made item:{colour}_wool x{number}."
        step = Transition(action=f"weave {colour} wool", observation=reply)
        return Trace(id=str(number), observation=f"Weave {colour} wool.", steps=[step])

    colours = ["red", "blue", "pink", "gray"] * 5
    tokenizer = train_tokenizer([episode(*pair) for pair in enumerate(colours)])
    rare = {}
    _, (name,) = tokenizer.parse(tokenizer.encode("weave green wool", rare))
    tokens = tokenizer.encode("Made item:green_wool x33.", rare)
    assert tokenizer.parse(tokens)[1] == (name,)
    assert tokenizer.first_amount + 33 in tokens
    assert tokenizer.decode(tokens, rare) == "Made item:green_wool x33."


@pytest.mark.parametrize(
    "spelling",
    [Spelling(underscores_after=[":", "get"], units=["x0", "0kg"]), Spelling(has_numerals=True)],
)
@given(st.lists(st.sampled_from(["a", "x", "kg", "12", "two", "_", ":", " ", " ", ".", "get"])))
def test_spelling_loses_nothing(spelling, pieces):
    assert "".join(spelling.spell(spelling.split(text := "".join(pieces)))) == text


def replies(world, model):
    backend = TranscriptBackend("depot", model)
    cases = [case for trace in HELD_OUT[:10] for case in world.follow(trace)]

    async def reply(case):
        turn = world.prepare(case.state, case.transition.action, Conditions())
        request = FillRequest(world.briefing(case.state), turn.context, turn.canvas)
        return world.resolve(turn, (await backend.fill(request)).text)

    async def reply_to_all():
        outcomes = await asyncio.gather(*map(reply, cases))
        await backend.close()
        return list(zip(outcomes, (case.transition for case in cases), strict=True))

    return asyncio.run(reply_to_all())


def trained(world, folder, size="small", **settings):
    model = TranscriptModel.untrained(world.tokenizer, "depot", 0, size)
    data = TrainingData(world.tokenizer, world.episodes["train"][:120])
    train(model, data, folder, TrainConfig(minutes=math.inf, **settings), lambda *_: None)
    return TranscriptModel.load(folder)


def test_the_network_learns_to_refuse_in_the_logs_words(depot, tmp_path, monkeypatch):
    monkeypatch.setitem(SIZES, "tiny", {"width": 32, "layers": 2, "heads": 1})
    found = replies(depot, trained(depot, tmp_path, "tiny", steps=100, threads=1))
    refused = [outcome.observation == step.observation for outcome, step in found if not step.valid]
    assert sum(outcome.valid == step.valid for outcome, step in found) > 0.85 * len(found)
    assert sum(refused) > 0.4 * len(refused)


@pytest.mark.parametrize("name", ["depot", "depot-with-preferences"])
def test_a_stored_model_still_counts(name):
    """Its weights mean nothing if the roles, the readings or the hints change."""
    world = load_world(Path(__file__).parents[3] / "stored" / "3" / name)
    found = replies(world, TranscriptModel.load(world.own_model))
    assert sum(o.observation == step.observation for o, step in found) > 0.9 * len(found)
    assert all(outcome.state.ending.is_win == step.done for outcome, step in found)


def test_episodes_that_differ_only_before_the_window_share_no_cache(depot):
    backend = TranscriptBackend("depot", TranscriptModel.untrained(depot.tokenizer, "depot", 0))
    walks = [(f"walk to {place}", Answer(f"You reach the {place}.")) for place in PLACES * 120]

    def prompt(count):
        exchanges = ((f"take {count} log", Answer(f"You pick up {count} logs.")), *walks)
        context = TranscriptContext(("bag",), (), opening=Depot(1).opening, exchanges=exchanges)
        return backend.request(FillRequest(Briefing("", ""), context, BLANK)).prompt

    assert prompt(2)[1:] == prompt(3)[1:]
    assert prompt(2) != prompt(3)
    asyncio.run(backend.close())


@pytest.mark.cuda
@pytest.mark.parametrize("size", ["small", "large"])
def test_a_gpu_trains_and_serves_what_a_cpu_can_serve_too(depot, tmp_path, monkeypatch, size):
    monkeypatch.delenv("MASKWORLD_DEVICE", raising=False)
    model = trained(depot, tmp_path, size, steps=200, threads=3)
    assert model.network.device.type == "cuda"
    on_gpu = replies(depot, model)
    assert sum(o.observation == step.observation for o, step in on_gpu) > 0.8 * len(on_gpu)

    monkeypatch.setenv("MASKWORLD_DEVICE", "cpu")
    model = TranscriptModel.load(tmp_path)
    assert model.network.device == torch.device("cpu")
    pairs = zip(on_gpu, replies(depot, model), strict=True)
    assert sum(a.observation == b.observation for (a, _), (b, _) in pairs) > 0.98 * len(on_gpu)
