"""Packs a learned transcript world into the package, and writes its scores into its model card.

    python -m maskworld_server.training.ship WORLD REPORT NAME

REPORT is the `--out` of `maskworld eval --simulator`. The packed world is called NAME. It has
half-precision weights, and a sample of the logged wins as its tasks.
"""

import argparse
import json
import random
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file

from maskworld.wire import Split
from maskworld_envs.learned import storage, verdicts
from maskworld_envs.learned.folder import MANIFEST, MODEL, MODEL_CONFIG
from maskworld_envs.learned.transcript.world import TranscriptWorld
from maskworld_envs.registry import SHIPPED
from maskworld_envs.traces.trace import Trace
from maskworld_server.backends.transcript.checkpoint import WEIGHTS_FILE

MAX_BYTES = 2_950_000
"""This leaves room for the model card within 3 MB."""
LOG_SHARES: dict[Split, float] = {"train": 0.8, "test": 0.2}
CARD, SCORES_HEADING = "README.md", "## Scores\n"
_UNUSED_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("group", "state", "task", "solution"), True),
    "steps": {"__all__": {"state", "admissible_commands"}},
}


def pack(world: TranscriptWorld, folder: Path, out: Path) -> None:
    shutil.copytree(folder / MODEL, out / MODEL, dirs_exist_ok=True)
    _copy_json(folder / MANIFEST, out / MANIFEST, lambda found: found.update(name=out.name))
    config = Path(MODEL, MODEL_CONFIG)
    _copy_json(folder / config, out / config, lambda c: c["maskworld"].update(plays=[out.name]))
    weights = load_file(folder / MODEL / WEIGHTS_FILE)
    halved = {name: w.half() if w.is_floating_point() else w for name, w in weights.items()}
    save_file(halved, out / MODEL / WEIGHTS_FILE)
    room = MAX_BYTES - sum(path.stat().st_size for path in (out / MANIFEST, *out.glob("model/*")))
    for split, name in storage.LOGS.items():
        lines = _sample_of_wins(world, world.episodes[split], LOG_SHARES[split] * room)
        (out / name).write_bytes(b"".join(lines))


def _copy_json(source: Path, target: Path, change: Callable[[dict[str, Any]], None]) -> None:
    change(document := json.loads(source.read_text(encoding="utf-8")))
    target.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")


def _sample_of_wins(
    world: TranscriptWorld, traces: Sequence[Trace], size: float
) -> Iterator[bytes]:
    """Yield lines of about `size` bytes in all: a win for each task, without its refused steps."""
    wins = {trace.fingerprint: trace for trace in traces if world.steps_to_win(trace)}
    for trace in random.Random(0).sample(list(wins.values()), len(wins)):
        steps = [case.transition for case in world.follow(trace) if case.transition.valid]
        short = trace.model_copy(update={"steps": steps})
        text = short.model_dump_json(exclude=_UNUSED_FIELDS, exclude_defaults=True)
        if (size := size - len(line := f"{text}\n".encode())) < 0:
            return
        yield line


def scores(folder: Path, report: dict[str, Any]) -> str:
    """Return the card's section of scores, in Markdown."""
    audit = verdicts.stored_audit(folder)
    assert audit, "run `maskworld world check` on the world first"
    verdict = "; ".join(audit.failures + verdicts.weak_scores(folder))
    rivals = report["baselines"].values()
    lines = [
        SCORES_HEADING,
        f"Of {report['determined_steps']} test steps that the episode so far determines, it "
        f"predicts {_percent(report['determined_exact_match'])} exactly. The better baseline gets "
        f"{_percent(max(rival['determined_exact_match'] for rival in rivals))}.",
        "",
        f"The audit of {audit.tasks} tasks that `learn` held out found it "
        f"{f'**not fit to train on**: {verdict}' if verdict else 'fit to train on'}. It paid for "
        f"{audit.wrong_plays_paid} of {audit.wrong_plays} wrong plays, and for "
        f"{audit.right_plays_paid} of {audit.right_plays} right ones.",
        "",
        "These plays of test tasks were answered by both the model and the simulator:",
        "",
        "| Play | Plays | Paid | Real wins | Paid plays that win | Wins that are paid |",
        "|---|---|---|---|---|---|",
    ]
    for style, row in report["simulator"].items():
        counts = [str(row[key]) for key in ("plays", "model_wins", "real_wins")]
        shares = [_percent(row[key]) for key in ("model_wins_that_are_real", "real_wins_paid")]
        lines.append(f"| {' | '.join([style.capitalize(), *counts, *shares])} |")
    return "\n".join(lines) + "\n"


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", type=Path)
    parser.add_argument("report", type=Path)
    parser.add_argument("name", help="`learn` cannot give it, since a built-in world has it")
    flags = parser.parse_args()
    world = storage.load_world(flags.world)
    assert isinstance(world, TranscriptWorld)
    out = SHIPPED / flags.name
    prose = (out / CARD).read_text(encoding="utf-8").partition(SCORES_HEADING)[0]
    report = json.loads((flags.report / verdicts.REPORT).read_text(encoding="utf-8"))
    (out / CARD).write_text(prose + scores(flags.world, report), encoding="utf-8")
    pack(world, flags.world, out)


if __name__ == "__main__":
    main()
