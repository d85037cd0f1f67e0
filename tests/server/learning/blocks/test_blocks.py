import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from in_process import run
from maskworld import Client
from maskworld_envs.household import Household
from maskworld_server.backends.backend import FillResult
from maskworld_server.backends.block_profile import kind_of
from maskworld_server.learning.blocks import choice, search
from maskworld_server.learning.rl.prompts import rl_prompts_of
from support import Scripted, running_server

SIZES = [4, 8, 16]


@pytest.mark.parametrize(
    ("teacher", "student", "best"),
    [
        ([1, 1, 0.5], [0.5, 0, 0], 8),
        ([1, 1, 1], [0, 0, 0], 4),
        ([1, 1, 1], [1, 1, 1], None),
        ([0.5, 0.5, 0.5], [0, 0, 0], None),
    ],
    ids=["largest lead", "first of equals", "too easy", "unsolved"],
)
def test_the_most_improvable_size(teacher, student, best):
    rewards = (dict(zip(SIZES, found, strict=True)) for found in (teacher, student))
    assert choice.most_improvable(*rewards) == best


def test_speed_never_buys_fidelity():
    reward, seconds = {4: 0.9, 8: 0.899, 16: 0.8}, {4: 3, 8: 2, 16: 1}
    assert choice.fastest_at_equal_fidelity(reward, seconds) == 8


@given(*[st.lists(st.sampled_from(SIZES), min_size=1)] * 2)
def test_the_conflict_score_is_the_wasserstein_distance(first, second):
    wasserstein = pytest.importorskip("scipy.stats").wasserstein_distance
    shares = [choice.shares(choices, SIZES) for choices in (first, second)]
    ranks = [list(map(SIZES.index, choices)) for choices in (first, second)]
    assert choice.conflict(*shares, SIZES, "tokens") == pytest.approx(wasserstein(first, second))
    assert choice.conflict(*shares, SIZES, "rank") == pytest.approx(wasserstein(*ranks))


def test_the_search_finds_where_a_student_fails():
    samples = rl_prompts_of(Household(), "train", 200)
    truth = {sample.request.context: sample.turn.rules_text for sample in samples}

    class Student(Scripted):
        """Wrong on `go` at 8, where it is fastest."""

        async def fill(self, request):
            await asyncio.sleep({8: 0, 4: 0.02, None: 0.04}[request.block_size])
            wrong = kind_of(request.context) == "go" and request.block_size == 8
            return FillResult("?" if wrong else truth[request.context], 0, 1)

    teacher = Scripted(lambda request: truth[request.context])
    sizes = asyncio.run(search.search(samples, Student(str), teacher, [4, 8], lambda: None)).sizes
    going = [s for s in samples if kind_of(s.request.context) == "go"]
    assert sizes.samples == {sample.id: 8 for sample in going}
    assert {sizes.for_serving(sample.request.context) for sample in going} == {4}
    assert sizes.kinds["take"] == 8


def test_the_command_writes_a_profile_that_the_server_applies(tmp_path):
    out = tmp_path / "blocks.json"
    result = run("blocks", "--samples", 40, "--sizes", "2,16", "--out", out, "--json")
    for world in json.loads(result.stdout)["worlds"].values():
        assert world["profile"]["reward"] > 0.9
    profile = json.loads(out.read_text())
    profile["worlds"]["household"] |= {"default": 32, "kinds": {"go": 1}}
    out.write_text(json.dumps(profile))

    def passes(action, **settings):
        episode = client.reset(seed=7, trace=True, **settings).episode_id
        return len(client.step(episode, action).info["trace"]) - 1

    go = Household().generate(7).solution[0]
    with running_server("--blocks", out) as (url, _):
        client = Client(url)
        assert passes(go) == passes(go, block_size=1) > passes(go, block_size=32)
        assert passes("look") == passes("look", block_size=32) < passes("look", block_size=1)
    out.write_text('{"worlds": {"mars": {}}}')
    assert "none of: household" in run("serve", "--blocks", out, "--port", 0).stderr
