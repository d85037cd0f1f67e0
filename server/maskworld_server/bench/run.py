"""Times maskworld with each kind of client, and real ALFWorld on the same steps."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from rich.table import Table

from maskworld import wire
from maskworld_server.bench.throughput import (
    Player,
    from_coroutines,
    in_batches,
    one_by_one,
    time_server,
)
from maskworld_server.bench.workload import play_for_real, write_scripts
from maskworld_server.cores import usable_cores
from maskworld_server.progress import progress_bar
from maskworld_server.workers.routing import REQUESTS_FOR_EACH_WORKER

_RUNS: dict[str, tuple[wire.Grounding, Player]] = {
    "checked": ("checked", in_batches),
    "rules": ("rules", in_batches),
    "checked_separate_clients": ("checked", one_by_one),
    "checked_coroutines": ("checked", from_coroutines),
}


@dataclass(frozen=True, kw_only=True)
class BenchConfig:
    games: Path | None = None
    """This is a folder of ALFWorld games. By default, games are generated."""
    episodes: int = 64
    steps: int = 30
    workers: int | None = None
    """By default, the server runs one worker for every 16 episodes, up to the number of cores."""
    real: bool = True
    """If this is set, real ALFWorld is timed too."""


def bench(config: BenchConfig) -> dict[str, Any]:
    scripts = write_scripts(config.games, config.episodes, config.steps)
    real_rate = None
    if config.real:
        with progress_bar("Real ALFWorld", len(scripts)) as show:
            scripts, real_rate = play_for_real(scripts, lambda done: show(done, ""))
    workers = config.workers or max(
        1, min(usable_cores(), len(scripts) // REQUESTS_FOR_EACH_WORKER)
    )
    report: dict[str, Any] = {
        "episodes": len(scripts),
        "steps": sum(len(script.actions) for script in scripts),
        "cores": usable_cores(),
        "workers": workers,
        "real_steps_per_second": real_rate,
    }
    with progress_bar("maskworld", len(_RUNS)) as show:
        for done, (name, (grounding, player)) in enumerate(_RUNS.items(), start=1):
            timing = time_server(scripts, grounding, player, workers=workers)
            speedup = timing.steps_per_second / real_rate if real_rate else None
            report[name] = asdict(timing) | {"speedup": speedup}
            show(done, name)
    return report


def as_table(report: dict[str, Any]) -> Table:
    episodes, real_rate = report["episodes"], report["real_steps_per_second"]
    table = Table(
        *("Engine", "Steps/s", "Speed-up", "Right", "p50 ms", "p99 ms", "Server MB"),
        title=f"{episodes} episodes, {report['steps']} steps, {report['cores']} cores, "
        f"{report['workers']} workers",
        caption="Steps/s counts right answers only; under checked, the model's own.",
    )
    if real_rate:
        table.add_row("real ALFWorld", f"{real_rate:.1f}", "1x")
    labels = {
        "checked_coroutines": f"checked, single steps from {episodes} coroutines on one AsyncClient"
    }
    for name in _RUNS:
        run = report[name]
        table.add_row(
            labels.get(name, name.replace("_", " ")),
            f"{run['steps_per_second']:.0f}",
            f"{run['speedup']:.0f}x" if real_rate else "",
            f"{run['right']:.1%}",
            *(f"{run[key]:.0f}" for key in ("p50_ms", "p99_ms", "server_mb")),
        )
    return table
