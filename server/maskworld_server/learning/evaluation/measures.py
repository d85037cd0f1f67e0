"""Scores of predicted text against logged text. A score with nothing to count is None."""

import itertools
import json
import random
import statistics
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from rouge_score.rouge_scorer import RougeScorer

from maskworld_envs.state.actions import read_action
from maskworld_envs.tools.schemas.validation import Validator
from maskworld_server.learning.evaluation.evaluator import Sample

Scores = dict[str, float | None]

HORIZONS = (1, 6, 11, 21, 41)
_NOT_JSON = object()
_MAX_FOR_ROUGE = 3000  # ROUGE-L takes quadratic time, so texts are cut to this length.
_SELF_BLEU_SAMPLE = 150
_BOOTSTRAP_DRAWS = 1000
_rouge = RougeScorer(["rougeL"])


def mean(values: Iterable[float]) -> float | None:
    listed = list(values)
    return statistics.fmean(listed) if listed else None


def text_scores(samples: Sequence[Sample]) -> Scores:
    texts = [sample.text for sample in samples]
    return {
        "exact_match": mean(sample.exact for sample in samples),
        "json_match": mean(
            s.exact or _NOT_JSON != _json(s.text) == _json(s.truth) for s in samples
        ),
        "bleu_1": mean(s.exact or _bleu([s.truth], s.text, order=1) for s in samples),
        "rouge_l": mean(map(rouge_l, samples)),
        "self_bleu": self_bleu(texts),
        "distinct_1": distinct(texts, 1),
        "distinct_2": distinct(texts, 2),
        "schema_validity": mean(
            _fits_schema(s) for s in samples if isinstance(_json(s.truth), dict | list)
        ),
        **verdict_scores(samples, lambda sample: sample.accepted),
        "state_change_match": mean(
            match for s in samples if (match := _same_change(s)) is not None
        ),
        "confidence_auroc": auroc([(s.confidence, s.exact) for s in samples]),
    }


def verdict_scores(samples: Sequence[Sample], accepts: Callable[[Sample], bool]) -> Scores:
    """Return how often a refused action is predicted to succeed, and the reverse."""
    verdicts = [(s.case.trace.steps[s.case.index].accepted, accepts(s)) for s in samples]
    return {
        "false_success_rate": mean(said for true, said in verdicts if not true),
        "false_refusal_rate": mean(not said for true, said in verdicts if true),
    }


def rouge_l(sample: Sample) -> float:
    texts = (text[:_MAX_FOR_ROUGE] for text in (sample.truth, sample.text))
    return 1.0 if sample.exact else float(_rouge.score(*texts)["rougeL"].fmeasure)


def self_bleu(texts: Sequence[str]) -> float | None:
    """Return the mean BLEU-4 of each text against the others. Lower means more varied."""
    some = random.Random(0).sample(texts, min(len(texts), _SELF_BLEU_SAMPLE))
    some = [text[:400] for text in some] if len(some) > 1 else []
    return mean(_bleu([*some[:at], *some[at + 1 :]], text, 4) for at, text in enumerate(some))


def distinct(texts: Iterable[str], order: int) -> float | None:
    """Return Distinct-n, the share of word n-grams that are unique."""
    split = (text.split() for text in texts)
    grams = [tuple(w[at : at + order]) for w in split for at in range(len(w) - order + 1)]
    return len(set(grams)) / len(grams) if grams else None


def mauve(samples: Sequence[Sample], model: str) -> float:
    """Return MAUVE over at most 1,000 pairs, with `model`'s last hidden state as features."""
    import mauve as library

    some = random.Random(0).sample(samples, min(len(samples), 1000))
    result = library.compute_mauve(
        p_text=[sample.truth or " " for sample in some],
        q_text=[sample.text or " " for sample in some],
        featurize_model_name=model,
        max_text_length=256,
    )
    # The library sorts the curve's points before it integrates. Where two distributions are equal
    # the points tie, and the area then depends on the processor. They already come in order.
    x, y = result.divergence_curve.T
    return float(((x[:-1] - x[1:]) * (y[:-1] + y[1:]) / 2).sum())


def auroc(pairs: Sequence[tuple[float, bool]]) -> float | None:
    """Return the chance that a right answer outscores a wrong one. A tie counts half."""
    wrong_below, wins = 0, 0.0
    for _, tied in itertools.groupby(sorted(pairs), key=lambda pair: pair[0]):
        outcomes = [right for _, right in tied]
        wrong = outcomes.count(False)
        wins += outcomes.count(True) * (wrong_below + wrong / 2)
        wrong_below += wrong
    contests = wrong_below * (len(pairs) - wrong_below)
    return wins / contests if contests else None


def drift(samples: Sequence[Sample]) -> list[dict[str, Any]]:
    """Return exact match, binned by how many steps the model has run in closed loop."""
    labels = [f"{first}-{after - 1}" for first, after in itertools.pairwise(HORIZONS)]
    bins = dict(zip(HORIZONS, [*labels, f"{HORIZONS[-1]}+"], strict=True))
    return _binned(samples, "horizon", bins, lambda s: s.case.index - s.case.trace.history + 1)


def calibration(samples: Sequence[Sample]) -> list[dict[str, Any]]:
    """Return exact match, binned by the model's confidence."""
    bins = {low: f"{low}-{high}" for low, high in itertools.pairwise((0, 0.5, 0.8, 0.95, 1))}
    return _binned(samples, "confidence", bins, lambda sample: sample.confidence)


def interval(samples: Sequence[Sample]) -> tuple[float, float]:
    """Return a 95% bootstrap interval for exact match.

    Whole episodes are resampled, because the steps of an episode are not independent.
    """
    groups: dict[str, list[bool]] = {}
    for sample in samples:
        groups.setdefault(sample.case.trace.fingerprint, []).append(sample.exact)
    rng, tallies = random.Random(0), [(sum(group), len(group)) for group in groups.values()]
    draws = (rng.choices(tallies, k=len(tallies)) for _ in range(_BOOTSTRAP_DRAWS))
    rates = sorted(sum(right for right, _ in draw) / sum(n for _, n in draw) for draw in draws)
    tail = _BOOTSTRAP_DRAWS // 40  # 2.5% of the draws lie beyond each end.
    return rates[tail - 1], rates[-tail - 1]


def _binned(
    samples: Sequence[Sample], key: str, bins: Mapping[Any, str], value: Callable[[Sample], float]
) -> list[dict[str, Any]]:
    """Return exact match in each bin. `bins` maps each bin's lower bound to its label."""
    outcomes: dict[str, list[bool]] = {label: [] for label in bins.values()}
    for sample in samples:
        outcomes[bins[max(low for low in bins if low <= value(sample))]].append(sample.exact)
    return [
        {key: label, "steps": len(within), "exact_match": mean(within)}
        for label, within in outcomes.items()
        if within
    ]


def _bleu(references: Sequence[str], text: str, order: int) -> float:
    with warnings.catch_warnings(action="ignore"):
        score = sentence_bleu(
            [reference.split() for reference in references],
            text.split(),
            (1 / order,) * order,
            SmoothingFunction().method1,
        )
    return float(score)


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return _NOT_JSON


def _fits_schema(sample: Sample) -> bool:
    """Check that the prediction is JSON, and fits the reply's schema if the logged reply does."""
    if (value := _json(sample.text)) is _NOT_JSON:
        return False
    trace = sample.case.trace
    tool = read_action(trace.steps[sample.case.index].action).kind
    functions = (entry.get("function", {}) for entry in trace.tools)
    schema: Any = next((f.get("response", {}) for f in functions if f.get("name") == tool), {})
    validator = Validator(schema)
    return validator.is_valid(value) or not validator.is_valid(_json(sample.truth))


def _same_change(sample: Sample) -> bool | None:
    """Return whether the predicted state is the logged one, or None if that did not change."""
    logged = sample.case.trace.steps[sample.case.index].state
    if sample.logged_form is None or logged in (None, sample.logged_form_before):
        return None
    return sample.logged_form == logged
