"""`python -m maskworld_server.training --world household --out DIR` rebuilds a shipped model."""

import argparse
import time
from dataclasses import fields
from pathlib import Path

import torch

from maskworld.errors import MaskworldError
from maskworld_envs.registry import find_world
from maskworld_server.cli.output import progress_bar
from maskworld_server.training.trainer import Settings, train


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m maskworld_server.training",
        description="Train a small model. Run the same command again to resume.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--world", default="household", help="one with practice steps")
    parser.add_argument("--out", type=Path, required=True, help="folder for the model")
    parser.add_argument("--threads", type=int, default=1, help="more pay only on an idle machine")
    for setting in fields(Settings):
        flag = f"--{setting.name.replace('_', '-')}"
        parser.add_argument(flag, type=type(setting.default), default=setting.default, help=" ")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)

    started = time.monotonic()
    try:
        settings = Settings(**{f.name: getattr(arguments, f.name) for f in fields(Settings)})
        with progress_bar("Training", settings.steps) as show:
            world = find_world(arguments.world)
            train(
                world, arguments.out, settings, lambda step, _, loss: show(step, f"loss {loss:.3f}")
            )
    except MaskworldError as error:
        parser.exit(1, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Stopped. Run the same command to resume.\n")
    print(f"Wrote {arguments.out} in {(time.monotonic() - started) / 60:.0f} minutes.")


if __name__ == "__main__":
    main()
