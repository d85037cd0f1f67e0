import asyncio
import json

import pytest

from in_process import run
from maskworld.errors import BackendError
from maskworld.wire import PredictReply
from maskworld_envs.traces.trace import LabeledTransition, Trace
from maskworld_server.learning.evaluation import measures
from maskworld_server.learning.evaluation.evaluator import Sample
from maskworld_server.learning.evaluation.fidelity import Report, Result
from maskworld_server.learning.evaluation.judge import RUBRIC, judge
from maskworld_server.learning.evaluation.report import write_report
from support import call

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "get", "response": SCHEMA}}]


def sample(truth, text, *, accepted=True, confidence=0.5, index=0):
    steps = [{"action": call("get"), "observation": truth}] * (index + 1)
    case = LabeledTransition(Trace(id="t", tools=TOOLS, steps=steps), index, None, None)
    return Sample(case, text, accepted, confidence, 0)


class Judge:
    def __init__(self, *replies):
        self.replies = iter(replies)

    async def chat(self, *_):
        if isinstance(reply := next(self.replies), Exception):
            raise reply
        return PredictReply(generated_text=reply)


def test_scores_of_cases_worked_out_on_paper():
    scores = measures.text_scores(
        [
            sample('{"a": 1}', '{"a": 1}', confidence=0.9),
            sample('{"a": 1}', '{"a":1}', confidence=0.2),
            sample('{"a": 1}', '{"a": "1"}', confidence=0.9),
            sample('{"error": "no"}', "{", confidence=0.1),
        ]
    )
    assert (scores["exact_match"], scores["json_match"]) == (0.25, 0.5)
    assert (scores["schema_validity"], scores["false_success_rate"]) == (0.5, 1)
    assert scores["confidence_auroc"] == pytest.approx(2.5 / 3)

    scores = measures.text_scores([sample("a b c d", "a b x a")])
    assert (scores["bleu_1"], scores["rouge_l"], scores["distinct_1"]) == (0.5, 0.5, 0.75)
    assert scores["schema_validity"] is scores["false_success_rate"] is None


@pytest.mark.peer
def test_mauve_tells_like_text_from_unlike():
    pytest.importorskip("mauve")
    truths = [f"You open the drawer {number}." for number in range(40)]
    try:
        same = measures.mauve([sample(t, t) for t in truths], "distilbert/distilgpt2")
    except OSError as error:
        pytest.skip(f"distilgpt2 cannot be had: {error}")
    other = [sample(truth, f'{{"id": {number}}}') for number, truth in enumerate(truths)]
    assert same > 0.9 > 0.2 > measures.mauve(other, "distilbert/distilgpt2")


def test_drift_is_binned_by_horizon():
    samples = [sample("a", "a", index=4), sample("a", "b", index=5), sample("a", "a", index=60)]
    rows = [(row["horizon"], row["exact_match"]) for row in measures.drift(samples)]
    assert rows == [("1-5", 1), ("6-10", 0), ("41+", 1)]


def test_unjudged_samples_are_counted():
    full = json.dumps(dict.fromkeys(RUBRIC, 5))
    backend = Judge(full, "I would rather not.", BackendError("down"))
    scores = asyncio.run(judge(backend, [*[sample("a", "b")] * 3, sample("a", "")]))
    assert (scores["rubric"], scores["rubric_unjudged_as_zero"], scores["unjudged"]) == (1, 0.25, 3)
    with pytest.raises(BackendError, match="the judge failed"):
        asyncio.run(judge(Judge(BackendError("down")), [sample("a", "b")]))


def test_logged_text_stays_text_in_the_report(tmp_path):
    samples = [sample("<script>alert(1)</script>", "<img src=x>")]
    tables = {"drift": measures.drift(samples), "calibration": measures.calibration(samples)}
    result = Result("<b>", samples, measures.text_scores(samples) | tables)
    write_report(Report([result], False, {"steps": 1}), tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "alert" in page
    assert not any(tag in page for tag in ("<script", "<img src=x", "<b>"))


def test_eval_finds_the_world_of_alfworld_logs_and_shows_the_best_baseline(data, tmp_path):
    logs = data / "alfworld" / "episodes.jsonl"
    report = json.loads(run("eval", logs, "--json", "--limit", 100, "--out", tmp_path).stdout)
    assert report["model"] == "household-small"
    best = max(scores["exact_match"] for scores in report["baselines"].values())
    assert report["exact_match"] > 0.97 > report["baseline_exact_match"] == best
