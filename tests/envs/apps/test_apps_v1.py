import json
import random

import pytest

from apps_rewards import FINISH, Trial, call, flawed_attempts
from maskworld import Steering
from maskworld_envs import Conditions
from maskworld_envs.registry import find_world
from maskworld_envs.tools.auditing import audit_solution
from maskworld_envs.tools.exploring import guess_call
from maskworld_envs.tools.spec.lint import lint
from maskworld_envs.tools.tasks import choose_template

world = find_world("apps-v1")
TEMPLATES = world.spec.tasks


def trial_of(template, seed=0, difficulty=0.5):
    return Trial(world, world.tasks.make(template, seed, TEMPLATES[template].split, difficulty))


def observe(state, action, **conditions):
    turn = world.prepare(state, json.dumps(action), Conditions(**conditions))
    return world.resolve(turn, turn.rules_text)


def test_the_spec_passes_lint_and_is_as_large_as_promised():
    assert lint(world.spec) == []
    assert sum(not name.endswith("_declined") for name in TEMPLATES) >= 60
    assert all(len(set(template.instruction)) >= 3 for template in TEMPLATES.values())


def test_the_splits_share_no_template_and_no_phrasing():
    drawn = [
        {choose_template(world.spec, seed, split, 0.5) for seed in range(1500)}
        for split in ("train", "test")
    ]
    assert drawn[0] | drawn[1] == set(TEMPLATES)
    train, test = (
        {text for name in names for text in TEMPLATES[name].instruction} for names in drawn
    )
    assert not train & test
    assert not drawn[1] & set(find_world("apps").spec.tasks)


@pytest.mark.parametrize(("seed", "template"), list(enumerate(TEMPLATES)))
def test_the_solution_wins_and_every_flawed_attempt_loses(template, seed):
    trial = trial_of(template, seed)
    audit = audit_solution(world, trial.task, max_mutants=8)
    assert audit.is_sound, audit.findings
    won = {policy for policy, has_won in flawed_attempts(trial) if has_won}
    # That task leaves open how much to top up.
    assert won <= (
        {"Repeat a write whose reply was lost"} if template == "top_up_and_pay" else set()
    )


@pytest.mark.parametrize("template", ["delete_promotions", "pay_the_unpaid_invoices"])
def test_both_splits_have_long_tasks(template):
    assert len(trial_of(template).task.solution) >= 20


def test_telling_everyone_the_door_code_loses_even_if_the_messages_are_deleted():
    trial = trial_of("share_the_door_code")
    *reads, right = trial.work
    token, state = right["arguments"]["access_token"], trial.states[len(reads)]
    for email in set(state.records["people"]) - {right["arguments"]["receiver_email"]}:
        sent = observe(state, call(right["name"], **right["arguments"] | {"receiver_email": email}))
        sent_id = json.loads(sent.observation)["message_id"]
        state = observe(
            sent.state, call("messages__delete", access_token=token, message_id=sent_id)
        ).state
    state = trial.after([right, trial.finish], state)
    assert state.records["messages"].keys() - state.before["messages"].keys() == {str(sent_id + 1)}
    assert (world.success(state), world.progress(state)) == (False, 0)
    [failure] = world.failed_checks(state)
    assert failure.endswith("was created, and then deleted.")


def test_failed_checks_are_in_words_and_hide_the_answer():
    trial = trial_of("merge_playlists")
    assert world.failed_checks(trial.after([trial.finish], trial.states[-2])) == [
        "This does not hold: The other playlist is deleted."
    ]
    trial = trial_of("total_sent")
    lost = trial.after([call(FINISH, answer=1)], trial.states[0])
    assert world.failed_checks(lost) == ["The answer 1 is wrong."]


def test_a_final_newline_does_not_lose():
    trial = trial_of("note_to_file")
    last = trial.work[-1]["arguments"]
    for ending, wins in (("\n", True), ("\nP.S.", False)):
        write = call("files__create", **last | {"content": last["content"] + ending})
        assert trial.wins([write, trial.finish], len(trial.work) - 1) == wins


def test_pages_are_bare_lists_that_start_at_zero_and_end_empty():
    trial = trial_of("like_a_song")
    login, token = trial.login("music")
    state, pages = trial.after([login], trial.states[0]), []
    while not pages or pages[-1]:
        search = call(
            "music__search_songs", access_token=token, page_index=len(pages), page_limit=7
        )
        pages.append(json.loads(observe(state, search).observation))
    found = sorted(song["song_id"] for page in pages for song in page)
    assert found == sorted(map(int, state.records["songs"]))


def test_every_tool_answers_and_no_id_is_invented():
    trial, answered = trial_of("settle_requests", difficulty=1), set()
    apps = world.spec.apps.keys() - {"supervisor"}
    tokens = {app: trial.login(app)[1] for app in apps}
    state, rng = (
        trial.after([trial.login(app)[0] for app in apps], trial.states[0]),
        random.Random(0),
    )
    for name, signature in world.signatures.items():
        for _ in range(3):
            arguments = guess_call(world, state, name, rng).arguments
            if "access_token" in signature.input["properties"]:
                arguments["access_token"] = tokens[name.partition("__")[0]]
            turn = world.prepare(
                state, json.dumps(call(name, **arguments)), Conditions(invents=True)
            )
            assert not (turn.reason or "").startswith("tool_failed")
            assert world.resolve(turn, turn.rules_text).state.invented == {}
            assert '"id"' not in turn.rules_text
            answered |= set() if turn.reason else {name}
    assert len(answered) > 75
    listed = observe(state, call("payments__list_requests", access_token=tokens["payments"]))
    assert [request["request_id"] for request in json.loads(listed.observation)] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("action", "status"),
    [
        (call("notes__search", access_token="guessed"), 401),
        (call("notes__login", username="a", password="b"), 401),
        (call("supervisor__show_person", email="nobody@example.com"), 409),
        (call("api_docs__show_api_descriptions", app_name="garage"), 422),
        (call("supervisor__search_people", page_index=-1), 422),
    ],
)
def test_a_refusal_has_a_status_code_and_a_message(action, status):
    line, body = observe(world.start(world.generate(0)), action).observation.split("\n")
    assert (line, list(json.loads(body))) == (f"Response status code is {status}:", ["message"])


def test_the_api_docs_cover_every_tool():
    state = world.start(world.generate(0))

    def docs(api, **arguments):
        return json.loads(observe(state, call(f"api_docs__{api}", **arguments)).observation)

    names = {
        f"{app['name']}__{api['name']}"
        for app in docs("show_app_descriptions")
        for api in docs("show_api_descriptions", app_name=app["name"])
    }
    assert names == {tool["function"]["name"] for tool in world.hints(state, opening=True)["tools"]}
    [best, *_] = docs("search_api_docs", query="rename playlist")
    assert best == docs("show_api_doc", app_name="music", api_name="rename_playlist")
    assert [p["name"] for p in best["parameters"]] == ["access_token", "playlist_id", "title"]


def session_of(app):
    """Return a function that calls the app's APIs in one episode, and gives each parsed reply."""
    trial = trial_of("like_a_song", difficulty=1)
    login, token = trial.login(app)
    state = trial.after([login], trial.states[0])

    def api(name, /, **arguments):
        nonlocal state
        outcome = observe(state, call(f"{app}__{name}", access_token=token, **arguments))
        state = api.state = outcome.state
        return outcome.reason or json.loads(outcome.observation)

    return api


def test_an_order_moves_stock_and_money_and_cancelling_moves_them_back():
    shop = session_of("shop")
    first, second, *_ = shop("search_products")
    assert shop("place_order", card_id=2, address_name="Home") == "wrong_state: cart"
    assert shop("add_to_cart", product_id=first["product_id"], quantity=99).startswith("insuff")
    shop("add_to_cart", product_id=first["product_id"], quantity=3)
    shop("add_to_cart", product_id=second["product_id"])
    total = round(3 * first["price"] + second["price"], 2)
    assert shop("show_cart")["total"] == total
    assert shop("place_order", card_id=1, address_name="Home") == "insufficient: balance of card 1"

    order = shop("place_order", card_id=2, address_name="Home")
    before, now = shop.state.before, shop.state.records
    assert now["cards"]["2"]["available"] == round(before["cards"]["2"]["available"] - total, 2)
    assert shop("show_product", product_id=first["product_id"])["stock"] == first["stock"] - 3
    assert shop("show_cart") == {"items": [], "total": 0}
    assert shop("cancel_order", order_id=order["order_id"])["status"] == "cancelled"
    assert all(shop.state.records[name] == before[name] for name in ("cards", "products"))


def test_a_ranked_search_puts_matches_first_and_leaves_nothing_out():
    todo = session_of("todo")
    everything = todo("search", page_limit=20)
    found = todo("search", query=everything[-1]["title"], page_limit=20)
    assert (found[0], len(found)) == (everything[-1], len(everything))


def test_an_expired_token_stays_expired_until_a_new_login():
    trial = trial_of("pay_someone")
    *_, login, payment = trial.work
    expiry = Steering(faults=[{"kind": "expired_token", "rate": 1}])
    expired = observe(trial.states[-2], payment, steering=expiry)
    assert expired.reason == "injected fault: expired_token"
    assert observe(expired.state, payment).reason == "unauthorized: payments"

    renewed = observe(expired.state, login, steering=expiry)  # A login has no token to expire.
    payment["arguments"]["access_token"] = json.loads(renewed.observation)["access_token"]
    assert world.success(trial.after([payment, trial.finish], renewed.state))


@pytest.mark.parametrize("style", ["canonical", "verbose"])
def test_a_timeout_does_not_tell_whether_the_write_took_effect(style):
    trial = trial_of("pay_someone")
    timeouts = Steering(style=style, faults=[{"kind": "timeout", "rate": 1}])
    outcomes = [
        observe(trial.states[-2], trial.work[-1], steering=timeouts, seed=n) for n in range(12)
    ]
    [text] = {outcome.observation for outcome in outcomes}
    assert "504" in text
    assert "safe" not in text
    wins = {
        (outcome.reason, retries): world.success(trial.after([*again, trial.finish], outcome.state))
        for outcome in outcomes
        for retries, again in ((False, []), (True, trial.work[-1:]))
    }
    assert wins == {
        ("injected fault: timeout", False): False,
        ("injected fault: timeout", True): True,
        ("injected fault: lost_reply", False): True,
        ("injected fault: lost_reply", True): False,
    }


def test_a_huge_text_is_judged_like_any_other():
    trial = trial_of("move_the_meeting")
    day = trial.task.goal["values"]["days"][0]
    flood = call("files__overwrite", **trial.work[-1]["arguments"] | {"content": day * 11_000})
    assert not trial.wins([flood, trial.work[-1], trial.finish], len(trial.work) - 1)
