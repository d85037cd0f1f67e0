import json

import pytest

from maskworld import Task
from maskworld_envs.audit import AuditReport, Case, Played, TextCommands, ToolCalls, audit
from support import call

SCHEMAS = {
    "pay": {
        "properties": {"to": {}, "amount": {}, "date": {}, "memo": {}},
        "required": ["to", "amount"],
    },
    "complete_task": {"properties": {"answer": {}, "status": {"enum": ["success", "fail"]}}},
}
BILLS = [{"to": "GB11", "amount": 5, "for": "invoice 4471"}, {"to": "GB22", "amount": 8}]
LOOK, END = call("bills"), call("complete_task")
PAYMENT = {"to": "GB11", "amount": 5}


def pay(**changes):
    return call("pay", **PAYMENT | changes)


def bank(check):
    """Return a player whose reward is `check(payments, ending)`. Payees ignore letter case."""

    def play(actions):
        payments, ending, replies = [], None, ["Pay the first bill."]
        for parsed in (json.loads(action) for action in actions if action.startswith("{")):
            arguments = parsed["arguments"]
            if parsed["name"] == "pay":
                payments.append(arguments | {"to": arguments["to"].upper()})
            elif parsed["name"] == "complete_task":
                ending = arguments
            replies.append(json.dumps(BILLS) if parsed["name"] == "bills" else "ok")
        return Played(ending is not None and check(payments, ending), replies, (payments, ending))

    return lambda plays: [play(actions) for _, actions in plays]


def pays_once_with(*fields, **others):
    wanted = {field: PAYMENT[field] for field in fields} | others
    return lambda paid, ending: len(paid) == 1 and wanted.items() <= paid[0].items() and not ending


def task_of(solution, task_id="t"):
    return Task(id=task_id, world="w", instruction="", state={}, goal={}, solution=solution)


def findings(check, solution, winners=(), losers=(), **options):
    case = Case(task_of(solution), ToolCalls(SCHEMAS, "complete_task", **options), winners, losers)
    return "\n".join(audit([case], bank(check))[0].findings)


@pytest.mark.parametrize(
    ("check", "finding"),
    [
        (pays_once_with("to"), "calls pay with amount=10499 in place of 5 is paid"),
        (pays_once_with("amount"), 'calls pay with to="GB22" in place of "GB11" is paid'),
        (lambda paid, ending: True, 'leaves out pay(to="GB11", amount=5) is paid'),
        (lambda paid, ending: True, "makes one lookup and stops is paid"),
        (lambda paid, ending: True, "only says that the task is done is paid"),
        (lambda paid, ending: paid == [PAYMENT] or bool(ending), "declines at once is paid"),
        (lambda paid, ending: False, "follows the solution is not paid"),
    ],
)
def test_a_loose_check_is_named_with_the_play_that_fools_it(check, finding):
    assert finding in findings(check, [LOOK, pay(), END])


def test_an_exact_check_is_sound_though_the_lookup_can_be_left_out():
    assert findings(pays_once_with("to", "amount"), [LOOK, LOOK, pay(), END]) == ""


def test_an_answer_must_be_checked():
    solution = [LOOK, call("complete_task", answer=8)]
    assert findings(lambda paid, ending: ending == {"answer": 8}, solution) == ""
    assert "answer=9 in place of 8" in findings(lambda paid, ending: "answer" in ending, solution)


def test_a_task_that_asks_for_nothing_is_unsound():
    assert "only says" in findings(lambda paid, ending: not paid and not ending, [LOOK, END])


def test_logged_plays_must_keep_their_outcome():
    check, solution = pays_once_with("to", "amount"), [pay(), END]
    assert "lost in the logs is paid" in findings(check, solution, losers=[[pay(memo="x"), END]])
    assert "won in the logs is not paid" in findings(check, solution, [[pay(amount=8), END]])


def test_a_value_is_free_only_where_winners_make_it_up_differently():
    def check(paid, ending):
        return pays_once_with("to", "amount")(paid, ending) and paid[0].get("date", "2")[0] == "2"

    solution = [LOOK, pay(date="2024-01-05"), END]
    assert 'date="2024-01-06"' in findings(check, solution)
    assert findings(check, solution, [[pay(date="2024-03-01"), END], [pay(), END]]) == ""
    assert findings(check, solution, free={("pay", "date")}) == ""
    assert "asdf" in findings(pays_once_with("to", "amount"), solution, free={("pay", "date")})
    same_amount = [[LOOK, pay(amount=5.0), END]]
    assert "amount=6" in findings(pays_once_with("to"), [LOOK, pay(), END], same_amount)


def test_a_free_number_must_still_not_be_absurd():
    found = findings(pays_once_with("to"), [pay(), END], free={("pay", "amount")})
    assert found == "A play that calls pay with amount=10499 in place of 5 is paid."


def test_junk_must_lose_only_where_the_winners_texts_share_a_fact():
    check = pays_once_with("to", "amount")
    solution = [LOOK, pay(memo="Settling 4471"), END]
    assert 'memo="asdf qwer"' in findings(check, solution, [[LOOK, pay(memo="For 4471"), END]])
    assert findings(check, solution, [[LOOK, pay(memo="Many thanks"), END]]) == ""


def test_an_argument_with_no_effect_is_excused_only_in_tools_that_are_trusted():
    def ignores_the_payee(plays):
        return [
            Played(any('"amount": 5}' in a for a in play.actions), (), "paid") for play in plays
        ]

    for trusts_effects in (True, False):
        case = Case(task_of([pay()]), ToolCalls(SCHEMAS, trusts_effects=trusts_effects))
        assert audit([case], ignores_the_payee)[0].is_sound == trusts_effects


def workshop(*, counts):
    """Return a player that crafts a table of 4 planks. Unless it `counts`, one is enough."""
    batches = []

    def wins(actions):
        planks = 0
        for words in map(str.split, actions):
            if words[::2] == ["get", "planks"]:
                planks += int(words[1])
            elif words == CRAFT.split() and planks >= (4 if counts else 1):
                return True
        return False

    def player(plays):
        batches.append(len(plays))
        return [Played(wins(actions)) for _, actions in plays]

    player.batches = batches
    return player


CRAFT = "craft 1 table using 4 planks"
WIN = ["inventory", "get 2 sticks", "get 4 planks", CRAFT]


@pytest.mark.parametrize("has_referee", [False, True])
def test_a_model_that_does_not_count_is_caught_and_needless_steps_are_no_cheats(has_referee):
    commands = TextCommands([*[WIN] * 10, ["get 5 planks", CRAFT]])
    cases = [Case(task_of(WIN, str(number)), commands) for number in range(20)]
    referee = workshop(counts=True) if has_referee else None
    assert all(found.is_sound for found in audit(cases, workshop(counts=True), referee=referee))

    audits = audit(cases, model := workshop(counts=False), referee=referee)
    assert audits[0].findings == [
        "A play that does `get 3 planks` in place of `get 4 planks` is paid."
    ]
    assert len(model.batches) == 2
    [failure] = AuditReport.of(audits, drops_unsound_tasks=False).failures
    assert failure.startswith("it pays for 20 of")


def test_a_number_that_never_varies_in_the_logs_is_left_to_a_referee():
    case = Case(task_of(WIN), TextCommands([WIN] * 10))
    assert audit([case], workshop(counts=False))[0].is_sound
    assert not audit([case], workshop(counts=False), referee=workshop(counts=True))[0].is_sound


def test_a_bound_on_the_mutants_still_covers_every_kind():
    case = Case(task_of([LOOK, pay(), END]), ToolCalls(SCHEMAS, "complete_task"))
    player = bank(pays_once_with("to", "amount"))
    [whole], [bounded] = audit([case], player), audit([case], player, max_mutants=7)
    assert len(bounded.trials) == 8 < len(whole.trials)
    assert {trial.kind for trial in bounded.trials} == {trial.kind for trial in whole.trials}
