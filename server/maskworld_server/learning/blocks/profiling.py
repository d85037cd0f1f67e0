"""Searches each world's best block sizes and writes a profile, for `maskworld blocks`."""

import asyncio
import statistics
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from rich.table import Table

from maskworld.errors import InvalidRequestError
from maskworld.files import replacing
from maskworld_envs import World
from maskworld_envs.core.documents import Document
from maskworld_envs.registry import find_worlds
from maskworld_server.backends.block_profile import Profile
from maskworld_server.backends.loading import ModelSettings, backends_for
from maskworld_server.learning.blocks import choice, search
from maskworld_server.learning.blocks.plot import plot
from maskworld_server.learning.rl.prompts import rl_prompts_of
from maskworld_server.progress import counting_bar

MAX_HELD_OUT_SAMPLES = 1024


@dataclass(frozen=True, kw_only=True)
class BlocksConfig:
    """Each field is a flag of `maskworld blocks`."""

    worlds: Sequence[str]
    out: Path = Path("blocks.json")
    model: Sequence[str] = ()
    teacher: Sequence[str] = ()
    sizes: Sequence[int] = (4, 8, 16, 32)
    samples: int = 2000
    distance: Literal["rank", "tokens"] = "rank"


def profile_blocks(config: BlocksConfig) -> dict[str, Any]:
    """Write the profile and its plot, and return a report on held-out samples."""
    if config.out.is_dir() or config.out.suffix.lower() != ".json":
        raise InvalidRequestError("--out must name a .json file")
    if config.out.exists() and not _is_profile(config.out):
        raise InvalidRequestError(f"{config.out} exists, and is no profile; choose another --out")
    return asyncio.run(_measure(find_worlds(config.worlds), config))


def _is_profile(path: Path) -> bool:
    try:
        Document.read(path).validated(Profile)
    except InvalidRequestError:
        return False
    return True


async def _measure(worlds: list[World[Any]], config: BlocksConfig) -> dict[str, Any]:
    students = backends_for(worlds, ModelSettings(_by_world(config.model, worlds)))
    teacher_models = _by_world(config.teacher, worlds)
    with_teacher = [
        world for world in worlds if any(t.startswith(f"{world.name}=") for t in teacher_models)
    ]
    teachers = backends_for(with_teacher, ModelSettings(teacher_models))
    sizes, findings = config.sizes, {}
    try:
        with counting_bar("Decoding", len(worlds) * (len(sizes) + 2)) as tick:
            for world in worlds:
                student = students[world.name]
                samples = rl_prompts_of(world, "train", config.samples, large=student.large)
                teacher = teachers.get(world.name)
                findings[world.name] = await search.search(samples, student, teacher, sizes, tick)
            report = _write(findings, config)
            for world in worlds:
                student, chosen = students[world.name], findings[world.name].sizes
                count = min(config.samples, MAX_HELD_OUT_SAMPLES)
                samples = rl_prompts_of(world, "test", count, large=student.large)
                outcomes = await search.compare(samples, student, chosen, report["best_single"])
                report["worlds"][world.name] |= {k: v._asdict() for k, v in outcomes.items()}
                tick()
    finally:
        for backend in {*students.values(), *teachers.values()}:
            await backend.close()
    return report


def _by_world(models: Sequence[str], worlds: list[World[Any]]) -> list[str]:
    """Rewrite each entry as `WORLD=MODEL`. A bare model goes to every world that has no other."""
    names, bare = {world.name for world in worlds}, [m for m in models if "=" not in m]
    named = [model for model in models if "=" in model]
    taken = {model.partition("=")[0] for model in named}
    if unknown := taken - names:
        raise InvalidRequestError(f"a model is named for `{min(unknown)}`, which is not measured")
    return named + [f"{name}={model}" for model in bare for name in names - taken]


def _write(findings: dict[str, search.Findings], config: BlocksConfig) -> dict[str, Any]:
    """Write the profile and the plot, and return the report on the training samples."""
    sizes, out = config.sizes, config.out
    profile = Profile(worlds={name: found.sizes for name, found in findings.items()})
    with replacing(out) as file:
        file.write(profile.model_dump_json(indent=1) + "\n")
    every = ((n, choice.shares(f.sizes.samples.values(), sizes)) for n, f in findings.items())
    shares = {name: found for name, found in every if found}
    conflicts = {
        row: {name: choice.conflict(a, b, sizes, config.distance) for name, b in shares.items()}
        for row, a in shares.items()
    }
    if shares:
        plot(shares, conflicts, sizes, out.with_suffix(".png"))
    wrote = f" and {out.with_suffix('.png')}" if shares else ", and no plot: every sample is easy"
    print(f"Wrote {out}{wrote}. Use it with: maskworld serve --blocks {out}", file=sys.stderr)

    reward = {size: statistics.fmean(f.reward[size] for f in findings.values()) for size in sizes}
    seconds = {size: sum(f.seconds[size] for f in findings.values()) for size in sizes}
    worlds = {
        name: {
            "samples": len(found.fastest),
            "improvable_samples": len(found.sizes.samples),
            "most_improvable": found.sizes.most_improvable,
            "fastest": found.sizes.default,
            "fewest_passes_by_sample": dict(sorted(Counter(found.fastest).items())),
            "reward_by_size": {size: found.reward[size] for size in sizes},
        }
        for name, found in findings.items()
    }
    single = choice.fastest_at_equal_fidelity(reward, seconds)
    return {"version": 1, "best_single": single, "conflict": conflicts, "worlds": worlds}


def as_table(report: dict[str, Any]) -> Table:
    table = Table(
        *("World", "Most improvable", "Fastest", "Profile", f"Size {report['best_single']}"),
        "Built in",
        caption="The last three: reward and steps/s on held-out samples.",
    )
    for name, row in report["worlds"].items():
        outcomes = (row[way] for way in ("profile", "best_single", "built_in"))
        table.add_row(
            name,
            f"{row['most_improvable'] or '-'} ({row['improvable_samples']} samples)",
            str(row["fastest"] or "built in"),
            *(f"{found['reward']:.3f}, {found['steps_per_second']:.0f}" for found in outcomes),
        )
    return table
