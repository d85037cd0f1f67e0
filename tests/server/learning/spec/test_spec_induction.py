"""Induction of a spec's dynamics, judged against the services that wrote the logs."""

import json
import random

import pytest
import yaml

from logs import traces_of
from maskworld_envs import Conditions
from maskworld_envs.learned.spec.episodes import read_episodes
from maskworld_server.episodes.grounding import step_by_rules
from maskworld_server.learning.spec.assembly import recordings_of, world_of
from maskworld_server.learning.spec.induction import induce
from maskworld_server.learning.spec.replay import replay
from maskworld_server.learning.spec.verification import verify
from services.base import logs_of, probes_of
from spec_suites import SERVICES, Suite, enciphered, suite_named
from support import call


def learned_from(traces):
    induced, replayed = verify(induce("learned", read_episodes(traces)))
    return world_of(induced, recordings_of(induced, replayed))


def steps_of(world, *actions, **conditions):
    """Each action's observation and source."""
    state, steps = world.start(world.task_without_goal(traces_of([[("a", {}, "")]])[0])), []
    for action in actions:
        turn = world.prepare(state, action, Conditions(**conditions))
        outcome = world.resolve(turn, turn.rules_text)
        state = outcome.state
        steps.append((outcome.observation, turn.source))
    return steps


def replies(world, *actions):
    return [observation for observation, _ in steps_of(world, *actions)]


def accuracy(world, episodes):
    return sum(step.is_right for step in replay(world, read_episodes(episodes))) / sum(
        len(trace.steps) for trace in episodes
    )


@pytest.mark.parametrize("name", SERVICES)
def test_replies_off_the_logged_path_are_the_services_own(name):
    world = learned_from(logs_of(SERVICES[name], 250))
    assert accuracy(world, probes_of(SERVICES[name], 15)) > 0.88


def test_induction_does_not_need_english():
    """No log looks for a stay that it has dropped, so only the name tells what that tool does."""
    kennel = SERVICES["kennel"]
    probes = [p for p in probes_of(kennel, 40) if "drop_stay" not in p.model_dump_json()]
    suite = enciphered(Suite(logs_of(kennel, 250), {"probes": probes}))
    assert accuracy(learned_from(suite.logs), suite.checks["probes"]) > 0.88


@pytest.mark.parametrize(
    ("name", "targets"),
    [
        ("calendar", [0.9, 0.76]),
        ("email", [0.9, 0.88]),
        ("projects", [0.9, 0.9]),
        ("airline", [0.9]),
        ("banking", [0.7, 0.8]),
        ("slack", [0.7, 0.95]),
    ],
)
def test_real_logs(data, name, targets):
    suite = suite_named(name, data)
    world = learned_from(suite.logs)
    for episodes, target in zip(suite.checks.values(), targets, strict=True):
        assert accuracy(world, episodes) >= target


def box(number, **changes):
    return {"box_id": f"B{number}", "label": f"crate {number}", "weight": number % 7} | changes


def look(number, **changes):
    return "get_box", {"box_id": f"B{number}"}, box(number, **changes)


def test_every_task_starts_from_the_records_as_they_were_before_any_write():
    def weighing(n):
        return "update_box", {"box_id": f"B{n}", "weight": n}, box(n, weight=n)

    world = learned_from(
        traces_of([[look(n), weighing(n), look(n, weight=n)] for n in range(100, 108)])
    )
    first, unknown = replies(world, call("get_box", box_id="B103"), call("get_box", box_id="B0"))
    assert json.loads(first) == box(103)
    assert "not found" in unknown.lower()


def test_tasks_keep_their_own_records_if_the_logs_disagree():
    logs = traces_of(
        [[look(n, label=f"t{task}", weight=task) for n in range(100, 105)] for task in range(4)]
    )
    world = learned_from(logs)
    assert len(world.logged.starts) == 4
    assert accuracy(world, logs) == 1


@pytest.mark.parametrize("reads_back", [True, False])
def test_a_tool_with_an_unknown_verb_writes_if_a_record_changes(reads_back):
    def episode(n):
        shipping = "ship_box", {"box_id": f"B{n}"}, box(n, label="shipped")
        return [look(n), shipping, *[look(n, label="shipped")] * reads_back]

    world = learned_from(traces_of([*map(episode, range(100, 106)), [look(106)]]))
    looking = call("get_box", box_id="B106")
    before, _, after = replies(world, looking, call("ship_box", box_id="B106"), looking)
    assert [json.loads(before), json.loads(after)] == [box(106), box(106, label="shipped")]


def choir_logs(acknowledgement="null"):
    """No log reads a list back after a write."""
    sections = {"altos": ["Ines", "Greta"], "basses": ["Hugo"], "soloists": ["Hugo", "Greta"]}
    reads = [("list_sections", {}, list(sections))]
    reads += [("get_singers_in_section", {"section": s}, names) for s, names in sections.items()]
    adding = [{"singer": "Ines", "section": "soloists"}, {"singer": "Hugo", "section": "altos"}]
    logs = [[*reads, ("add_singer_to_section", given, acknowledgement)] for given in adding]
    dropping = {"singer": "Greta", "section": "altos"}
    return traces_of([*logs, [("excuse_singer", dropping, acknowledgement)]])


@pytest.mark.parametrize("acknowledgement", ["null", "None", ""])
def test_a_write_that_says_nothing_changes_the_list_that_it_names(acknowledgement):
    world = learned_from(choir_logs(acknowledgement))
    adding = call("add_singer_to_section", singer="Greta", section="basses")
    excusing = call("excuse_singer", singer="Hugo", section="basses")
    reading = call("get_singers_in_section", section="basses")
    stranger = call("add_singer_to_section", singer="Nobody", section="basses")
    said = replies(world, adding, adding, reading, excusing, reading, stranger)
    assert said[0] == acknowledgement
    assert [json.loads(said[2]), json.loads(said[4])] == [["Hugo", "Greta"], ["Greta"]]
    assert "not found" in said[5]


def test_an_effect_that_no_read_shows_is_marked_as_a_guess():
    notes = induce("learned", read_episodes(choir_logs())).notes
    assert notes["add_singer_to_section"].is_effect_guessed
    assert not notes["list_sections"].is_effect_guessed


def test_no_argument_of_a_write_is_lost():
    def episode(n):
        arguments = {"box_id": f"B{n}", "weight": n, "clerk": "Ines"}
        return [look(n), ("update_box", arguments, "null"), look(n, weight=n)]

    logs = traces_of(map(episode, range(100, 106)))
    world = learned_from(logs)
    start = world.start(world.task_without_goal(logs[0]))
    actions = [call("update_box", box_id="B100", weight=5, clerk=who) for who in ("Ines", "Hugo")]
    right, wrong = (world.prepare(start, action, Conditions()).after for action in actions)
    assert right.records != wrong.records


def test_a_name_finds_its_own_value_or_none():
    notes = {"plan.txt": "Buy rope.\nThen sail on the 3rd.", "poem.txt": "The sea is wide. " * 30}
    reads = [("read_note", {"path": path}, text) for path, text in notes.items()]
    reads.append(("list_notes", {}, [*notes, "unread.txt"]))
    saving = "save_note", {"path": "list.txt", "text": "Eggs and ham"}, "Saved."
    world = learned_from(traces_of([reads, reads, [saving]]))
    reading = [call("read_note", path=path) for path in (*notes, "new.txt")]
    writing = [call("save_note", path=path, text=f"On {path}") for path in ("new.txt", "plan.txt")]
    said = replies(world, *reading, *writing, *reading)
    assert said[:2] == list(notes.values())
    assert "not found" in said[2].lower()
    assert said[5:] == ["On plan.txt", notes["poem.txt"], "On new.txt"]
    listed = replies(world, writing[0], call("list_notes"))[1]
    assert json.loads(listed) == [*notes, "unread.txt", "new.txt"]


def test_a_mapping_of_the_names_asked_for_is_a_map():
    fares = {"Oslo": 30, "Lima": 75, "Pune": 61, "Cork": 12}
    asked = [["Oslo", "Lima"], ["Pune"], ["Cork", "Pune"]]
    logs = traces_of(
        [("get_fares", {"towns": a}, {town: fares[town] for town in a})] for a in asked
    )
    [reply] = replies(learned_from(logs), call("get_fares", towns=["Cork", "Oslo"]))
    assert json.loads(reply) == {"Cork": 12, "Oslo": 30}


def test_two_lists_are_one_collection_only_if_a_state_tells_them_apart():
    def listing(state, *numbers):
        return f"list_{state}_boxes", {}, [box(n, state=state) for n in numbers]

    def collections(*calls):
        return induce("learned", read_episodes(traces_of([calls]))).catalog.entities

    assert len(collections(listing("open", 1, 2), listing("sealed", 3, 4))) == 1
    past, planned = (
        [{"id": n, "weight": n % 3, "to": "Oslo"} for n in ns] for ns in ([1, 2], [3, 4])
    )
    assert len(collections(("list_trips", {}, past), ("list_planned_trips", {}, planned))) == 2


def test_yaml_replies_are_records_and_are_printed_as_yaml():
    def printed(*numbers, **changes):
        boxes = [box(n, sealed="2024-01-05", **changes) for n in numbers]
        return yaml.safe_dump(boxes if len(boxes) > 1 else boxes[0], sort_keys=False).strip()

    def episode(n):
        update = (
            "update_box",
            {"box_id": f"B{n}", "label": f"lot {n}"},
            printed(n, label=f"lot {n}"),
        )
        return [("list_boxes", {}, printed(100, 101, 102)), update]

    world = learned_from(traces_of(map(episode, range(100, 103))))
    updates = [call("update_box", box_id=f"B{n}", label="no: 1") for n in range(100, 103)]
    said = replies(world, *updates, call("list_boxes"))
    assert said[0] == printed(100, label="no: 1")
    assert said[3] == printed(100, 101, 102, label="no: 1")


def test_a_tool_that_no_log_calls_acknowledges_like_the_others():
    update = "update_box", {"box_id": "B100", "weight": 3}, "Box updated."
    schema = {"type": "object", "properties": {"box_id": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": "delete_box", "parameters": schema}}]
    [log] = traces_of([[look(100), look(101), update]])
    world = learned_from([log.model_copy(update={"tools": tools})])
    assert replies(world, call("delete_box", box_id="B101")) == ["Box deleted."]


@pytest.mark.parametrize(
    ("error", "is_refused"), [("Error: {} is already booked", False), ("Error: Dora only", True)]
)
def test_a_guard_names_one_value_only_if_the_tool_does(error, is_refused):
    def hiring(name, day, reply):
        return [("hire_guide", {"guide": name, "day": day}, reply)]

    logs = [hiring("Dora", day, "Hired.") for day in range(1, 13)]
    logs += [hiring(name, 3, error.format(name)) for name in ("Eve", "Fay")]
    [reply] = replies(learned_from(traces_of(logs)), call("hire_guide", guide="Gus", day=2))
    assert reply.startswith("Error") == is_refused


def test_an_unexplained_reply_is_never_another_calls():
    texts = ["It rained all day.", "A fox got in", "Nobody came, so we left early!"]
    logs = traces_of([("get_diary", {"day": day}, text)] for day, text in enumerate(texts))
    world, asking = learned_from(logs), call("get_diary", day=9)
    turn = world.prepare(world.start(world.task_without_goal(logs[0])), asking, Conditions())
    result = step_by_rules(world, turn)
    assert result.outcome.observation == "(unknown)"
    assert (result.source, result.confidence) == ("guessed", 0)


def test_an_unexplained_reply_is_recorded_until_a_write_touches_it():
    def episode(n):
        text = f"Couriers to {n}th Street: {random.Random(n).choice(['busy', 'free', 'on strike'])}"
        update = "update_box", {"box_id": f"B{n}", "weight": 9}, box(n, weight=9)
        return [look(n), ("check_couriers", {"box_id": f"B{n}"}, text), update]

    world = learned_from(traces_of(map(episode, range(100, 114))))
    asking = [call("check_couriers", box_id=f"B{n}") for n in range(100, 114)]
    writing = [call("update_box", box_id=f"B{n}", weight=50) for n in range(100, 114)]
    before = steps_of(world, *asking)
    assert [text for text, _ in before] == [episode(n)[1][2] for n in range(100, 114)]
    assert "recorded" in dict(before).values()
    assert steps_of(world, writing[0], *asking)[2:] == before[1:]
    assert "recorded" not in dict(steps_of(world, *writing, *asking)).values()


def test_a_hole_keeps_its_anchors_and_the_models_text():
    skies = ["sunny", "wet and cold", "foggy", "windy"]
    towns = ["Oslo", "Lima", "Pune", "Cork", "Nara", "Graz", "Kano", "Baku"]
    logs = traces_of(
        [("get_sky", {"town": town}, {"title": f"In {town}", "sky": skies[n % 4]})]
        for n, town in enumerate(towns)
    )
    world, asking = learned_from(logs), call("get_sky", town="Quito")
    guess = json.loads(replies(world, asking)[0])
    assert guess in [{"title": "In Quito", "sky": sky} for sky in skies]

    start = world.start(world.task_without_goal(logs[0]))
    turn = world.prepare(start, asking, Conditions(invents=True))
    written = {"title": "In Quito", "sky": "snowing"}
    assert world.resolve(turn, json.dumps(written | {"title": "In Oslo"})).problem
    outcome = world.resolve(turn, json.dumps(written))
    later = world.prepare(outcome.state, asking, Conditions(invents=True))
    assert outcome.observation == world.resolve(later, later.rules_text).observation
    assert json.loads(outcome.observation) == written


JUNK = [
    None,
    "",
    0,
    -1,
    1.5,
    True,
    [],
    {},
    [[]],
    [1, "a"],
    {"": ""},
    "{args.x}",
    "a\"b'c\\\n",
    "}{",
]


def corrupted(value, rng):
    if rng.random() < 0.05:
        return rng.choice(JUNK)
    if isinstance(value, dict):
        return {key: corrupted(inner, rng) for key, inner in value.items() if rng.random() > 0.03}
    return [corrupted(inner, rng) for inner in value] if isinstance(value, list) else value


@pytest.mark.parametrize("seed", range(8))
def test_messy_logs_give_a_world_that_answers_every_call(seed):
    rng = random.Random(seed)
    episodes = read_episodes(logs_of(list(SERVICES.values())[seed % 8], 20, seed))
    logs = traces_of(
        [
            (c.tool, {k: corrupted(v, rng) for k, v in c.args.items()}, corrupted(c.reply, rng))
            for c in episode.calls
        ]
        for episode in episodes
    )
    assert accuracy(learned_from(logs), logs) > 0.4
