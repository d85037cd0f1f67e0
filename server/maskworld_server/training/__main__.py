"""`python -m maskworld_server.training --world household --out DIR` rebuilds a shipped model.

It is an entry point of its own, whose flags are the fields of `TrainConfig`. Nothing imports it.
"""

import argparse
import time
from dataclasses import fields
from pathlib import Path

import torch

from maskworld.errors import MaskworldError
from maskworld_envs.registry import find_world
from maskworld_server.flags import config_from
from maskworld_server.learning.draft import drafting
from maskworld_server.learning.small.trainer import TrainConfig, train
from maskworld_server.progress import progress_bar


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m maskworld_server.training",
        description="Train a small model. Run the same command again to resume.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--world", default="household", help="one that generates training steps")
    parser.add_argument("--out", type=Path, required=True, help="folder for the model")
    parser.add_argument("--threads", type=int, default=1, help="more pay only on an idle machine")
    for field in fields(TrainConfig):
        flag = f"--{field.name.replace('_', '-')}"
        parser.add_argument(flag, type=type(field.default), default=field.default, help=" ")
    flags = vars(parser.parse_args())
    config, out = config_from(TrainConfig, flags), flags["out"]
    torch.set_num_threads(flags["threads"])

    started = time.monotonic()
    try:
        world = find_world(flags["world"])
        with (
            drafting(out, [], config, force=True, makes_world=False) as draft,
            progress_bar("Training", config.steps) as show,
        ):
            train(world, draft.model, config, lambda step, _, loss: show(step, f"loss {loss:.3f}"))
    except MaskworldError as error:
        parser.exit(1, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "Stopped. Run the same command to resume.\n")
    print(f"Wrote {out} in {(time.monotonic() - started) / 60:.0f} minutes.")


if __name__ == "__main__":
    main()
