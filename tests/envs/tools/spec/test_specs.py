import json
import os

import gymnasium as gym
import jsonschema
import pytest
import yaml

from maskworld.errors import InvalidRequestError
from maskworld_envs.tools import ToolWorld
from maskworld_envs.tools.spec.models import Spec
from support import EXAMPLES, call, play, running_server

LIBRARY = (EXAMPLES / "library.yaml").read_text()


def test_the_published_json_schema_is_current_and_accepts_the_examples():
    published = json.loads((EXAMPLES.parent / "docs" / "world.schema.json").read_text())
    assert published == Spec.model_json_schema(), "run `make schema`"
    for name in ("library.yaml", "retail.yaml"):
        jsonschema.validate(yaml.safe_load((EXAMPLES / name).read_text()), published)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("get: books", "get: boks", "no collection `boks`; did you mean `books`?"),
        ("key: args.book_id", "key: args.id", "no argument `id`"),
        ("book.copies > 0, code", "book.copies >, code", "is no expression"),
        ("code: insufficient", "code: scarce", "Input should be 'not_found'"),
        (
            "set: {copies: it.copies - 1}",
            "set: {copies: none_left}",
            "to mean text, put it in quotes",
        ),
        ("- {create: loans, values", "- {make: loans, values", "a step needs one of these keys"),
        ("sort: title", "order: title", "steps.0.order: no such key"),
        ("{book_id: integer}", "{book_id: intger}", "not valid JSON Schema"),
        ("{book_id: integer}", "{book_id: {$ref: 'other.json'}}", "another file"),
        ("range(scaled(5, 30))", "range(scale(5, 30))", "no function `scale`"),
        ("call: borrow_book", "call: borrow", "no tool `borrow`"),
        ("  books: {}", "  loans: {}", "comes twice"),
        ("version: 2", "version: 3", "Input should be 1 or 2"),
    ],
)
def test_a_mistake_is_named_by_its_line(tmp_path, right, wrong, message):
    (path := tmp_path / "spec.yaml").write_text(LIBRARY.replace(right, wrong, 1))
    line = LIBRARY[: LIBRARY.index(right)].count("\n") + 1 + ("twice" in message)
    with pytest.raises(InvalidRequestError) as caught:
        ToolWorld.load(path)
    first = str(caught.value).splitlines()[0]
    assert first.startswith(f"{path}:{line}:")
    assert message in first


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("      - {create: loans}\n", "", "loan L-1 was created, which `allow` lacks"),
        ("loan.book_id == book.id", "loan.book_id == 0", "is false"),
        ("any(loan", "all(loan", "won before it starts"),
        ("it.copies - 1", "it.title - 1", "that takes two numbers"),
        ("loan_id: string, due", "book_id: string, due", "breaks its schema"),
    ],
)
def test_check_plays_the_tasks(tmp_path, command, right, wrong, message):
    (path := tmp_path / "spec.yaml").write_text(LIBRARY.replace(right, wrong, 1))
    result = command("world", "check", path)
    assert result.returncode == 1
    assert f"{path}:" in result.stderr
    assert message in result.stderr


SHOP = """
version: 2
name: shop
apps: {cart: What you are about to buy.}
today: first(orders).date
http_errors: true
collections: {orders: {records: [{id: 1, date: "2031-05-06"}]}, memos: {}}
on_reset: [{create: memos, values: {text: instruction}}]
tools:
  cart_clear: {steps: [{get: orders, key: 1, as: order}, {delete: order}]}
  read_memo: {reply: "memos[0].text"}
tasks:
  clear: &clear
    constants: {when: now}
    instruction: Clear the cart {when}.
    checks: {The cart is empty.: not orders}
    allow: [{delete: orders}]
    solution: [{call: read_memo}, {call: cart_clear}]
  clear_later: {<<: *clear, constants: {when: later}}
"""


def test_a_spec_declares_its_apps_its_date_and_what_a_reset_does(tmp_path):
    (path := tmp_path / "spec.yaml").write_text(SHOP)
    world = ToolWorld.load(path)
    task = world.tasks.make("clear_later", 0, "train", 0.5)
    start = world.start(task)
    assert world.failed_checks(start) == ["This does not hold: The cart is empty."]
    read, cleared, refused = play(world, start, [*task.solution, call("cart_clear")])
    assert (read.rules_text, world.success(cleared.after)) == ('"Clear the cart later."', True)
    assert world.resolve(refused, refused.rules_text).observation.startswith("Response status")
    assert world._apis.names()[-2:] == [("cart", "clear"), ("shop", "read_memo")]
    assert [str(world._today(s)) for s in (start, cleared.after)] == ["2031-05-06", "2025-01-01"]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("text: instruction", "text: task", r":8:\d+: on_reset.0.values.text: there is no name"),
        ("first(orders)", "first(order)", r":5:1: today: there is no name"),
        ("not orders}", "not order}", r":16:\d+: tasks.clear.checks.The cart is empty.: there is"),
        ("not orders}", "[1]}", r":16:\d+: tasks.clear.checks.The cart is empty.: Input should"),
    ],
)
def test_a_mistake_in_those_keys_is_named_by_its_line(tmp_path, right, wrong, message):
    (path := tmp_path / "spec.yaml").write_text(SHOP.replace(right, wrong))
    with pytest.raises(InvalidRequestError, match=message):
        ToolWorld.load(path)


def test_a_mistake_in_an_included_file_names_that_file(tmp_path):
    (tmp_path / "main.yaml").write_text(f"{LIBRARY}include: [more.yaml]\n")
    (tmp_path / "more.yaml").write_text("data:\n  - let: {a: 1}\n  - create: shelves\n")
    with pytest.raises(InvalidRequestError, match=r"more\.yaml:3:5: data\.2\.create"):
        ToolWorld.load(tmp_path / "main.yaml")


def test_yaml_tags_build_no_objects(tmp_path):
    (path := tmp_path / "spec.yaml").write_text("name: !!python/object/apply:os.getcwd []")
    with pytest.raises(InvalidRequestError, match=r"spec\.yaml:1:7"):
        ToolWorld.load(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_json_and_windows_saves_read_the_same(tmp_path, encoding):
    clean = ToolWorld.load(EXAMPLES / "library.yaml").spec
    as_json = json.dumps(yaml.safe_load(LIBRARY), indent="\t")
    for name, text in {"spec.yaml": LIBRARY, "SPEC.JSON": as_json}.items():
        (tmp_path / name).write_text(f"\n{text}\n\n", encoding, newline="\r\n")
        assert ToolWorld.load(tmp_path / name).spec == clean


def test_a_spec_may_call_python_functions_that_its_loader_gives_it(tmp_path):
    spec = {
        "version": 1,
        "name": "w",
        "tools": {"flip": {"input": {"s": "string"}, "reply": "rev(args.s)"}},
    }
    (path := tmp_path / "spec.json").write_text(json.dumps(spec))
    world = ToolWorld.load(path, functions={"rev": lambda text: text[::-1]})
    assert (
        play(world, world.start(world.generate(0)), [call("flip", s="ab")])[0].rules_text == '"ba"'
    )


def test_a_served_spec_and_an_installed_plug_in_are_ordinary_environments(tmp_path):
    (info := tmp_path / "guessing-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: guessing\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[maskworld.worlds]\nguessing = guessing_world:Guessing\n"
    )
    paths = filter(None, (str(tmp_path), str(EXAMPLES), os.environ.get("PYTHONPATH")))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    with running_server("--world", EXAMPLES / "library.yaml", env=environment) as (url, _):
        library = gym.make("maskworld/World-v0", world="library", url=url)
        _, info = library.reset(seed=1)
        assert [tool["function"]["name"] for tool in info["tools"]] == [
            "search_books",
            "borrow_book",
        ]
        solution = ToolWorld.load(EXAMPLES / "library.yaml").generate(1).solution
        *_, (observation, reward, _, _, info) = map(library.step, solution)
        assert (reward, info["source"]) == (1, "model")
        assert json.loads(observation)["message"] == "The loan L-1 was created."

        guessing = gym.make("maskworld/World-v0", world="guessing", url=url)
        guessing.reset(seed=1)
        assert [guessing.step(guess)[:2] for guess in ("50", "18")] == [
            ("Lower.", 0),
            ("Right.", 1),
        ]
