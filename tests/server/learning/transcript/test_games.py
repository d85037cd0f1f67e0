"""What counting finds in games that differ in their wording and their mechanics."""

import random

import pytest

import games
from maskworld_envs.learned.transcript.words import opening_of
from maskworld_server.backends.transcript.ledger import Ledger
from maskworld_server.learning.transcript import vocabulary


def tokenizer_without_registers(name, monkeypatch):
    monkeypatch.setattr(vocabulary, "fit_memory", lambda counted, _: counted)  # It is slow.
    return vocabulary.train_tokenizer(list(games.logs_of(name, 400)))


def names_in(tokenizer, text):
    return [tokenizer.decode(name, {}) for name in tokenizer.parse(tokenizer.encode(text, {}))[1]]


@pytest.fixture(scope="module")
def rover():
    return vocabulary.train_tokenizer(list(games.logs_of("rover", 200)))


def test_the_words_that_always_follow_a_verb_are_no_names(monkeypatch):
    tokenizer = tokenizer_without_registers("florist", monkeypatch)
    assert names_in(tokenizer, "walk to the town hall") == ["town hall"]
    assert names_in(tokenizer, "deliver the order") == []
    assert tokenizer.vocabulary.stems.items() >= {"daisies": "daisy", "irises": "iris"}.items()


def test_numbers_in_words_are_amounts(monkeypatch):
    tokenizer = tokenizer_without_registers("theatre", monkeypatch)
    assert tokenizer.first_amount + 3 in tokenizer.encode("pick up three masks", {})
    assert names_in(tokenizer, "You slip through to the loft.") == ["loft"]
    assert tokenizer.refuses("pick up two masks", "You see no such thing.")
    assert not tokenizer.refuses("pick up two masks", "You gather up two masks.")


def test_a_refusal_may_state_amounts_with_units(rover):
    assert rover.refuses("drive mesa", "ERR 21: route needs 30Wh, have 5Wh")


@pytest.mark.parametrize("seed", range(1000, 1010))
def test_a_final_command_needs_each_part_of_the_goal(rover, seed):
    plan = [step.action for step in games.play(games.new_game("rover", seed), random.Random(), 0)]

    def meets_goal(actions):
        game, rare = games.new_game("rover", seed), {}
        ledger = Ledger(rover, rover.encode(opening_of(game.opening, game.instruction), rare))
        for action in actions:
            posting = ledger.journal.posting(rover.encode(action, rare))
            ledger.post(posting, rover.encode(game.step(action)[0], rare))
        return all(ledger.meets_goal(b) for b in ledger.balances if b.register.goals)

    assert meets_goal(plan)
    for index, action in enumerate(plan):
        if action.startswith("unload"):
            _, amount, kind = action.split()
            assert not meets_goal(
                [*plan[:index], f"unload {int(amount) - 1} {kind}", *plan[index + 1 :]]
            )
