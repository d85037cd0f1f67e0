"""Telling YAML replies from prose and from labelled lines."""

import pytest

from maskworld_envs.learned.spec.calls import parse_reply


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("- general\n- random", ["general", "random"]),
        ("- day: 2024-01-05\n  paid: false\n", [{"day": "2024-01-05", "paid": False}]),
        ("owner:\n    name: Zoë\ntags:\n  - a", {"owner": {"name": "Zoë"}, "tags": ["a"]}),
        ('name: "Zo\\xEB"\r\nzip: "02134"\r\n', {"name": "Zoë", "zip": "02134"}),
        ("- note: |-\n    one\n    two", [{"note": "one\ntwo"}]),
    ],
)
def test_yaml_is_read_however_it_is_laid_out(text, value):
    assert parse_reply(text) == (value, "yaml")


@pytest.mark.parametrize(
    "text",
    [
        "Error: no such box",
        "Error: 'B7'",
        "Title: Paint the shed\nOwner: Ines",
        "Created:\nTitle: 'Paint'",
        "- see issue #5\n- and so on",
        "- &a [x, x]\n- [*a, *a]",
        "- !!python/object:os.system ls",
        "- .nan",
        pytest.param("- " * 100_000 + "deep", id="deep"),
    ],
)
def test_other_text_stays_text(text):
    assert parse_reply(text) == (text, "text")
