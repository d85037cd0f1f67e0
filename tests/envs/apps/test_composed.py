import json
import random
import re
from statistics import median

import pytest

from apps_composed import apps_of, shortcuts
from maskworld.actions import ToolCall
from maskworld_envs.apps.composed.composer import Episode, compose, is_composed
from maskworld_envs.apps.composed.parts import ACTIONS, FILTERS, FOLLOW_UPS, SOURCES
from maskworld_envs.apps.composed.structure import Structure, source_pairs
from maskworld_envs.apps.composed.views import Agent
from maskworld_envs.registry import find_world
from maskworld_envs.tools.auditing import audit_task

world = find_world("apps-v1")


def structure_of(seed, split="train"):
    return Structure.draw(random.Random(f"apps/composed/{split}/{seed}"), split)


def first_task(**parts):
    """Return the first composed task that has these parts."""
    seed = next(s for s in range(10_000) if parts.items() <= vars(structure_of(s)).items())
    return compose(world, seed, "train", 1)


@pytest.fixture(scope="module")
def covering():
    """Return a few tasks that between them have every selection, filter, action and follow-up."""
    roles = {"selection": SOURCES, "filter": FILTERS, "action": ACTIONS, "follow_up": FOLLOW_UPS}
    missing = {(role, name) for role, names in roles.items() for name in names}
    parts = [set(vars(structure_of(seed)).items()) for seed in range(1000)]
    tasks = []
    while missing:
        seed = max(range(1000), key=lambda seed: len(parts[seed] & missing))
        assert parts[seed] & missing
        missing -= parts[seed]
        tasks.append(compose(world, seed, "train", 1))
    return tasks


def test_every_part_gives_a_long_task_that_passes_the_audit(covering):
    for task, _, _ in covering:
        audit = audit_task(world, task, max_mutants=3)
        assert audit.is_sound, (task.id, audit.findings)
        assert not re.search(r"[{}]|  ", task.instruction)
    lengths = [len(task.solution) for task, _, _ in covering]
    assert median(lengths) >= 25
    assert max(lengths) <= 50  # That is an episode's default limit.
    assert sum(len(apps_of(task)) >= 2 for task, _, _ in covering) >= 0.8 * len(covering)


def test_a_policy_that_skips_some_of_the_reading_loses(covering):
    tried = [result for composed in covering[::4] for result in shortcuts(world, composed)]
    assert {policy for policy, has_won in tried if has_won} <= {"Read only first pages of 20"}


def test_the_splits_share_no_pair_of_sources_and_training_meets_every_source():
    train, test = ({frozenset(pair) for pair in source_pairs(s)} for s in ("train", "test"))
    assert not train & test
    assert set().union(*train) == set(SOURCES)
    for split in ("train", "test"):
        assert len({structure_of(seed, split) for seed in range(1000)}) >= 200


def test_only_difficulties_above_the_default_compose():
    shares = [sum(is_composed(seed, "train", d) for seed in range(200)) for d in (0.5, 0.75, 1)]
    assert shares == [0, pytest.approx(100, abs=25), 200]
    assert world.generate(3, difficulty=1) == compose(world, 3, "train", 1).task
    assert compose(world, 3, "test", 0.51).task.solution
    assert not world.generate(3).state["records"]["emails"]


@pytest.mark.parametrize("difficulty", [0.5, 1])
def test_a_reset_plays_the_task_that_generate_gives(client, difficulty):
    task = world.generate(3, split="test", difficulty=difficulty)
    played = world.task_to_play(3, split="test", difficulty=difficulty)
    assert played.model_copy(update={"solution": task.solution}) == task

    reset = {"seed": 3, "split": "test", "difficulty": difficulty, "grounding": "rules"}
    episode = client.reset(world="apps-v1", **reset).episode_id
    steps = ({"op": "step", "episode_id": episode, "action": action} for action in task.solution)
    assert sum(reply.reward for reply in client.batch(steps)) == 1


def test_a_program_written_from_the_instruction_alone_wins():
    """It shares no code with the solution, and reads pages of 5 until one is empty."""
    task, *_ = first_task(selection="emailed_bills", join="paid_by_me", filter="all", action="pay")
    [topic] = set(re.findall(r'the note "(.*?)"', task.instruction))
    episode, tokens = Episode(world, task), {}

    def api(app, name, **arguments):
        call = ToolCall(f"{app}__{name}", arguments | {"access_token": tokens.get(app)})
        return json.loads(episode.step(str(call)))

    def pages(app, name, index=0):
        page = api(app, name, page_index=index)
        return page and page + pages(app, name, index + 1)

    me = api("supervisor", "show_profile")["email"]
    for account in api("supervisor", "show_account_passwords"):
        app, password = account.values()
        tokens[app] = api(app, "login", username=me, password=password)["access_token"]
    paid = {p["receiver"] for p in pages("payments", "search") if p["note"] == topic}
    for header in pages("mail", "search"):
        body = api("mail", "show", email_id=header["email_id"])["body"]
        is_a_bill = topic in body and "bill" in body and "no bill" not in body
        if is_a_bill and header["sender"] not in paid:
            amount = re.search(r"\$(\d+\.\d+)", body)[1]
            api("payments", "send", receiver_email=header["sender"], amount=amount, note=topic)
            if "archive" in task.instruction:
                api("mail", "archive", email_id=header["email_id"])
    api("supervisor", "complete_task")
    assert world.success(episode.state)


def finished_after(composed, meddle):
    """Return the solution's last state, if `meddle(agent, targets)` comes before its writes."""
    task, structure, terms = composed
    episode = Episode(world, task)
    agent = Agent(episode.step, terms)
    targets = structure.targets(agent)
    meddle(agent, targets)
    structure.finish(agent, targets)
    return episode.state


def test_paying_a_request_by_hand_as_well_loses():
    def pay(agent, targets):
        agent.call("payments__send", receiver_email=targets[0].subject, amount=targets[0].amount)

    assert not world.success(finished_after(first_task(action="approve"), pay))


@pytest.mark.parametrize("is_a_target", [True, False])
def test_a_product_may_leave_the_cart_again_only_if_it_belongs_there(is_a_target):
    def add_and_remove(agent, targets):
        wanted = {target.subject for target in targets}
        product = next(key for key in agent.subjects if (key in wanted) == is_a_target)
        agent.call("shop__add_to_cart", product_id=product)
        agent.call("shop__remove_from_cart", product_id=product)

    assert world.success(finished_after(first_task(action="order"), add_and_remove)) == is_a_target


def test_a_loss_is_explained_in_words():
    episode = Episode(world, first_task(action="make_playlist", follow_up="archive").task)
    episode.step('{"name": "supervisor__complete_task"}')
    assert world.failed_checks(episode.state) == [
        "This does not hold: The new playlist has the right title and songs.",
        "This does not hold: Each one got its call of mail__archive.",
    ]
