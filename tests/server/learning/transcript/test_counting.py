"""What method `transcript` learns from logs by counting, before any training."""

import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from maskworld_envs import Conditions
from maskworld_envs.household import Household
from maskworld_envs.learned import storage
from maskworld_envs.learned.rewards import Rewards
from maskworld_envs.learned.transcript import words
from maskworld_envs.learned.transcript.context import Answer
from maskworld_envs.learned.transcript.history import Action
from maskworld_envs.learned.transcript.tasks import Openings, still_to_appear
from maskworld_envs.learned.transcript.tokenizer import Ending
from maskworld_envs.learned.transcript.win_conditions import WinCondition, cues_and_facts
from maskworld_envs.traces.trace import Trace, Transition
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.backends.transcript.features import Transcript
from maskworld_server.learning.config import LearnConfig
from maskworld_server.learning.methods import LearnData
from maskworld_server.learning.transcript import method
from maskworld_server.learning.transcript.invariants import Invariants
from maskworld_server.learning.transcript.names import find_name_words
from maskworld_server.learning.transcript.near_misses import Fact, NearMisses
from maskworld_server.learning.transcript.preferences import accepted_uses, count_preferences
from maskworld_server.learning.transcript.stock_refusal import find_stock_refusal
from maskworld_server.learning.transcript.vocabulary import train_tokenizer
from maskworld_server.learning.transcript.win_mining import mine_vetoes
from transcript_logs import DECIPHER, enciphered

REFUSAL = "Nothing happens."
WIN = Ending(reward=1, done=True)


@pytest.fixture(scope="module")
def tokenizer(plain_world):
    return plain_world.tokenizer


@pytest.fixture(scope="module")
def plain_world(plain_logs):
    return method.world_of("plain", LearnData(plain_logs, [], 0, Rewards()))


@pytest.fixture(scope="module")
def near_misses(tokenizer, plain_logs):
    return NearMisses(tokenizer, [TokenEpisode.encode(tokenizer, trace) for trace in plain_logs])


def tell(world, state, *exchanges, checked=True):
    """The state after the model has given these answers."""
    for action, answer in exchanges:
        turn = world.prepare(state, action, Conditions(checked=checked))
        state = world.resolve(turn, str(answer)).state
    return state


def world_of(steps, rewards=None):
    traces = [Trace(id=str(n), observation="A cave.", steps=steps) for n in range(5)]
    return method.world_of("cave", LearnData(traces, [], 0, rewards or Rewards()))


@given(
    st.text() | st.lists(st.sampled_from(["go to", " ", "mug", "1", ", a", "\n", "é"])).map("".join)
)
def test_any_text_comes_back_from_its_tokens(tokenizer, text):
    rare = {}
    assert tokenizer.decode(tokenizer.encode(text, rare), rare) == text


@given(st.text(), st.booleans())
def test_no_observation_can_forge_a_reward(text, wins):
    answer = Answer(text + str(Answer("", WIN)), WIN if wins else Ending())
    assert Answer.read(str(answer)) == answer


def test_a_cipher_changes_nothing_that_is_counted(tokenizer, plain_logs):
    plain, hidden = (
        tokenizer.vocabulary,
        train_tokenizer(list(map(enciphered, plain_logs))).vocabulary,
    )
    assert plain.refusal == hidden.refusal.translate(DECIPHER) == REFUSAL
    assert {"mug", "drawer", "1"} <= set(plain.names)
    assert {name.translate(DECIPHER) for name in hidden.names} == set(plain.names)
    assert {phrase.translate(DECIPHER) for phrase in hidden.phrases} == set(plain.phrases)


def test_a_common_reply_to_everything_is_no_refusal():
    def episode(n):
        steps = [Transition(action=f"{verb} note{n}", observation="OK.") for verb in "abcdef"]
        return Trace(id=str(n), steps=[*steps, Transition(action="sync", observation="OK.")])

    assert find_stock_refusal(list(map(episode, range(100)))) is None


def test_an_article_is_no_name_although_a_title_holds_it():
    rooms = [f"room{number}" for number in range(50)]
    steps = [Transition(action=f"enter {room}", observation=f"In the {room}.") for room in rooms]
    steps.append(Transition(action="read the almanac", observation="It is dull."))
    trace = Trace(id="1", observation="Here lies the almanac.", steps=steps)
    names = find_name_words([trace], words.split)
    assert set(rooms) <= names
    assert "the" not in names


def solved(tokenizer, seed):
    """Yield the house, the episode, the transcript and the step, before each step of a solution."""
    household = Household()
    task = household.generate(seed)
    houses, steps = [household.start(task)], []
    for action in task.solution:
        turn = household.prepare(houses[-1], action, Conditions(strict=True))
        houses.append(turn.after)
        steps.append(Transition(action=action, observation=turn.rules_text))
    trace = Trace(id="", observation=household.opening(houses[0]), steps=steps)
    episode = TokenEpisode.encode(tokenizer, trace)
    transcript = episode.begin(tokenizer)
    for house, step in zip(houses, episode.steps, strict=False):
        yield house, episode, transcript, step
        transcript.append(step.action, step.reply)


def refusals_by_the_rules(tokenizer, seeds, near_misses_at):
    """Return the text of each near miss along the solutions, and whether the rules refuse it."""
    household, found = Household(), []
    for seed in seeds:
        for house, *place in solved(tokenizer, seed):
            for tokens in near_misses_at(*place):
                if tokens and max(tokens) < tokenizer.size:
                    text = tokenizer.decode(tokens, {})
                    turn = household.prepare(house, text, Conditions(strict=True))
                    found.append((text, turn.reason is not None))
    return found


def test_the_rules_refuse_nearly_all_near_misses(tokenizer, near_misses):
    rng = random.Random(0)

    def draw(episode, transcript, step):
        return [near_misses.draw(episode, transcript, step.action, rng)]

    found = refusals_by_the_rules(tokenizer, range(30), draw)
    assert len(found) > 100
    assert sum(is_refused for _, is_refused in found) > 0.95 * len(found)


def test_putting_a_thing_away_before_its_place_is_open_is_a_near_miss(tokenizer, near_misses):
    def premature(episode, transcript, _):
        return near_misses.premature(episode, transcript)

    found = set(refusals_by_the_rules(tokenizer, range(60), premature))
    assert sum(text.startswith("move") for text, _ in found) > 5
    assert all(is_refused for _, is_refused in found)


def test_walking_away_puts_a_lamp_out_of_reach_but_not_what_is_carried(tokenizer, near_misses):
    def kind(text):
        return Action.parse(tokenizer, tokenizer.encode(text, {})).kind

    def fails_after_a_walk(text):
        return Fact(kind(text), "stale", 0, kind("go to desk 1")) in near_misses.refusing_facts

    assert fails_after_a_walk("use desklamp 1")
    assert not fails_after_a_walk("move mug 1 to desk 1")


def test_a_name_is_odd_in_a_slot_that_the_logs_never_accept_it_in(tokenizer):
    def odd_slots(text):
        _, kind, names = Action.parse(tokenizer, tokenizer.encode(text, {}))
        is_odd = tokenizer.vocabulary.preferences.is_odd
        return [slot for slot, name in enumerate(names) if is_odd(kind, slot, name)]

    assert odd_slots("heat mug 1 with microwave 1") == []
    assert odd_slots("heat mug 1 with cabinet 1") == [1]
    assert odd_slots("take drawer 1 from mug 1") == [0, 1]
    assert odd_slots("heat gizmo 1 with microwave 1") == []


def test_a_place_is_not_odd_for_what_was_just_found_there(tokenizer):
    transcript = Transcript(tokenizer, tokenizer.encode("You see a desklamp 1.", {}))

    def is_odd(text):
        _, kind, names = Action.parse(tokenizer, tokenizer.encode(text, {}))
        return transcript.is_odd(kind, -1, names)

    def tell(*step):
        transcript.append(*(tokenizer.encode(text, {}) for text in step))

    take = "take mug 1 from desklamp 1"
    assert is_odd(take)
    tell("go to desklamp 1", "On the desklamp 1, you see a mug 1.")
    assert not is_odd(take)
    tell(take, "You pick up the mug 1 from the desklamp 1.")
    assert is_odd("heat mug 1 with desklamp 1")


def test_a_pair_surprises_if_each_name_is_common_but_they_never_meet(tokenizer):
    def episode(number, thing, place):
        steps = [Transition(action=f"move {thing} 1 to {place} 1", observation="Done.")]
        return Trace(id=f"{number}", observation=f"Task {number}", steps=steps)

    pairs = [("mug", "fridge"), ("pillow", "bed")] * 20 + [("book", "bed")] * 3
    logs = [episode(n, *pair) for n, pair in enumerate(pairs)]
    preferences = count_preferences(accepted_uses(tokenizer, logs))

    def surprise(thing):
        _, kind, names = Action.parse(tokenizer, tokenizer.encode(f"move {thing} to fridge 2", {}))
        return preferences.surprise(kind, names)

    assert list(map(surprise, ("mug 2", "book 2", "pillow 2"))) == [0, 1, 2]


def test_a_misfit_is_an_action_on_things_at_hand_that_the_rules_refuse(tokenizer, near_misses):
    rng = random.Random(0)

    def misfits(_, transcript, __):
        return near_misses.misfits(transcript, rng)

    found = refusals_by_the_rules(tokenizer, range(60), misfits)
    assert len(found) > 20
    assert sum(is_refused for _, is_refused in found) > 0.9 * len(found)


def test_invariants_catch_a_forgetful_world(tokenizer, plain_logs):
    invariants = Invariants(tokenizer, plain_logs)

    def last_verdict(action, reply):
        play = invariants.start(
            Trace(id="", observation="You see a desk 1.", steps=plain_logs[0].steps)
        )
        for step in [
            ("go to desk 1", "You arrive at desk 1. On the desk 1, you see a mug 1, and a pen 1."),
            ("take mug 1 from desk 1", "You pick up the mug 1 from the desk 1."),
        ]:
            invariants.step(play, *step, accepted=True)
        return invariants.step(play, action, reply, accepted=True)

    assert last_verdict("inventory", "You are carrying: a mug 1.").consistent is True
    assert last_verdict("inventory", "You are not carrying anything.").consistent is False
    assert last_verdict("move cd 3 to desk 1", REFUSAL).false_success is False
    assert last_verdict("move cd 3 to desk 1", "You move the cd 3 to the desk 1.").false_success


def test_a_predicted_win_is_vetoed_unless_it_looks_like_the_logged_ones(plain_world, plain_logs):
    won = [t for t in plain_logs if t.steps[-1].reward and t.instruction.startswith("put a ")]
    start = plain_world.start(plain_world.task_of(won[0]))
    logged = [(step.action, Answer(step.observation, Ending.of(step))) for step in won[0].steps]
    assert plain_world.success(tell(plain_world, start, *logged))
    cheat = ("look", Answer("You win.", WIN))
    cheats = [plain_world.start(plain_world.task_of(trace)) for trace in won]
    assert not all(plain_world.success(tell(plain_world, state, cheat)) for state in cheats)
    assert all(plain_world.success(tell(plain_world, s, cheat, checked=False)) for s in cheats)


def test_two_things_count_if_one_was_seen_there_but_not_if_one_is_moved_twice(tokenizer):
    opening = "Your task is to: put two mug in desk."
    seen = ("go to desk 1", "On the desk 1, you see a mug 2.")
    put, take = ("move mug 1 to desk 1", "Done."), ("take mug 2 from desk 1", "Done.")
    kind = tokenizer.kind_of(tokenizer.encode(put[0], {}))

    def is_twice(*steps):
        _, facts = cues_and_facts(tokenizer, opening, steps)
        return any(fact[1:] == ("twice", kind, 0) for fact in facts)

    assert is_twice(seen, put)
    assert is_twice(("move mug 2 to desk 1", "Done."), put)
    assert not is_twice(put, put)
    assert not is_twice(seen, take, put)


@pytest.mark.parametrize(
    ("logged", "simulated", "is_vetoed"), [(1, 3, True), (2, 0, False), (0, 4, False)]
)
def test_a_few_lucky_tasks_do_not_cost_the_others_their_veto(
    tokenizer, logged, simulated, is_vetoed
):
    def win(task, *mugs):
        *steps, last = (Transition(action=f"move mug {n} to desk 1", observation="") for n in mugs)
        opening = f"You see a shelf {task}.\n\nYour task is to: put two mug in desk."
        won = last.model_copy(update={"reward": 1, "done": True})
        return Trace(id="", observation=opening, steps=[*steps, won])

    honest = [win(task, 1, 2) for task in range(30)]
    lucky = [win(task, 1) for task in range(30)]
    conditions = mine_vetoes(tokenizer, honest + lucky[:logged], lucky[:simulated]).win_conditions
    assert any(condition.test == "twice" for condition in conditions) == is_vetoed


def test_a_verb_that_won_only_in_the_simulator_is_paid_after_saving(tmp_path):
    def win_by(verb):
        step = Transition(action=verb, observation="Out.", reward=1, done=True)
        return [Trace(id=f"{verb}{n}", observation="A cave.", steps=[step]) for n in range(5)]

    data = LearnData(win_by("leave"), win_by("run"), 0, Rewards())
    learned = method.world_of("cave", data, simulated=win_by("climb"))
    storage.save_world(learned, tmp_path)
    (tmp_path / "model").mkdir()
    learned.tokenizer.save(tmp_path / "model" / "vocabulary.json")
    (tmp_path / "model" / "config.json").write_text("{}")
    world = storage.load_world(tmp_path)
    start = world.start(world.generate(0))
    paid = [world.success(tell(world, start, (v, Answer("Out.", WIN)))) for v in ("climb", "sing")]
    assert paid == [True, False]


def test_an_action_in_a_policys_reasoning_is_not_taken():
    world = world_of([Transition(action="look", observation="Rock.")])
    start = world.start(world.generate(0))
    assert world.prepare(start, "<think>maybe go east", Conditions()).action == ""
    assert world.prepare(start, "<think>Hm.</think>look", Conditions()).action == "look"


def test_a_reward_cannot_be_farmed():
    dig = Transition(action="dig", observation="Gold!", reward=0.5)
    world = world_of([dig, Transition(action="leave", observation="Out.", reward=0.5, done=True)])
    state = tell(
        world, world.start(world.generate(0)), *[("dig", Answer("Gold!", Ending.of(dig)))] * 3
    )
    assert (world.progress(state), world.success(state)) == (0.5, False)


def test_declared_checks_replace_predicted_rewards():
    rewards = Rewards.model_validate({"goals": [{"checks": [{"accepted": "dig *"}]}]})
    world = world_of([Transition(action="leave", observation="Out.", reward=1, done=True)], rewards)
    start = world.start(world.generate(0))
    assert not world.finished(tell(world, start, ("leave", Answer("Out.", WIN))))
    assert not world.success(tell(world, start, ("dig here", Answer("No.", Ending(valid=False)))))
    assert world.success(tell(world, start, ("dig here", Answer("Done."))))


def test_tasks_name_what_must_appear_and_do_not_run_out(plain_world, plain_logs):
    logged = [plain_world.generate(seed) for seed in range(40)]
    anchored = [task for task in logged if task.state.get("must_appear")]
    assert len(anchored) > 30
    assert all(name in task.instruction for task in anchored for name in task.state["must_appear"])
    varied = [plain_world.generate(len(plain_logs) + seed) for seed in range(40)]
    assert sum(a.instruction != b.instruction for a, b in zip(logged, varied, strict=True)) > 10
    assert varied[0] == plain_world.generate(len(plain_logs))


def test_a_task_of_two_things_is_anchored_until_two_have_appeared(plain_world, plain_logs):
    trace = next(trace for trace in plain_logs if trace.instruction.startswith("put two"))
    thing, tokenizer = trace.instruction.split()[2], plain_world.tokenizer
    cue = tokenizer.encode(f".\n\nYour task is to: put two {thing}", {})[-2]
    wanted = Openings(tokenizer, plain_logs).wanted(trace, [WinCondition(cue, "twice", 0, 0)])
    assert wanted == [thing, thing]

    one, again, other = (f"You see a {thing} {number}." for number in (1, 1, 2))
    assert still_to_appear(tokenizer, wanted, ["Nothing."]) == (thing, thing)
    assert still_to_appear(tokenizer, wanted, [one, again]) == (thing,)
    assert still_to_appear(tokenizer, wanted, [one, again, other]) == ()


def test_it_is_the_default_for_enough_text_with_no_state(plain_logs):
    def is_default(traces):
        config = LearnConfig(logs=[], out=Path("out"))
        return bool(method.suits(config, LearnData(traces, [], 0, Rewards())))

    def logs_of(**step):
        return [Trace(id="", steps=[Transition(observation="ok", **step)] * 20_000)]

    assert is_default(plain_logs * 2)
    assert not is_default(plain_logs[:100])
    assert not is_default(logs_of(action="look", state={"room": "hall"}))
    assert not is_default(logs_of(action='{"name": "get", "arguments": {}}'))
