"""What counting finds in games that differ in their wording and their mechanics."""

import games
from maskworld_envs.learned.transcript.registers import Register
from maskworld_server.backends.transcript.episodes import TokenEpisode
from maskworld_server.learning.transcript import vocabulary
from maskworld_server.learning.transcript.memory.conditions import add_tight_goals
from maskworld_server.learning.transcript.memory.entry_table import EntryTable
from maskworld_server.learning.transcript.memory.search import Fit


def tokenizer_without_registers(name, monkeypatch):
    monkeypatch.setattr(vocabulary, "fit_memory", lambda counted, _: counted)  # It is slow.
    return vocabulary.train_tokenizer(list(games.logs_of(name, 300)))


def names_in(tokenizer, text):
    return [tokenizer.decode(name, {}) for name in tokenizer.parse(tokenizer.encode(text, {}))[1]]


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


def test_a_refusal_may_state_amounts_with_units(monkeypatch):
    tokenizer = tokenizer_without_registers("rover", monkeypatch)
    assert tokenizer.refuses("drive mesa", "ERR 21: route needs 30Wh, have 5Wh")


def test_each_part_of_a_goal_is_found_from_wins_alone(monkeypatch):
    tokenizer = tokenizer_without_registers("rover", monkeypatch)
    wins = [trace for trace in games.logs_of("rover", 100) if trace.steps[-1].done]
    table = EntryTable(tokenizer, [TokenEpisode.encode(tokenizer, trace) for trace in wins])
    delivered = Register(effects={"unload: unload #": "add"})
    carried = Register(effects={"load: load #": "add", "unload: unload #": "subtract"})
    add_tight_goals(table, fits := [Fit(0, delivered), Fit(0, carried)])
    goals = [fit.register.goals for fit in fits]
    assert goals == [{"> Get at least #": 0, "> at least and #": 0}, {}]
