"""Implements `maskworld learn`."""

import argparse
import sys
from pathlib import Path
from typing import get_args

from maskworld_envs.learned.methods import METHODS
from maskworld_server.cli.output import print_report
from maskworld_server.cli.shared_flags import add_judge_flags, add_log_flags, add_simulator_flags
from maskworld_server.flags import add_setting, config_from, one_of, within
from maskworld_server.learning.config import LearnConfig, ModelSize, Stage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_log_flags(parser)
    add, target = parser.add_argument, parser.add_mutually_exclusive_group()
    add(
        "--stage",
        type=one_of(*get_args(Stage)),
        help="pretrain, sft (default) or rl; rl, and sft without --name, take worlds for logs",
    )
    target.add_argument("--name", help="the new world's")
    target.add_argument("--world", help="instead, fine-tune a model for this world with rules")
    add("--method", type=one_of(*METHODS), help=f"{', '.join(METHODS)}; default: by the logs")
    add("--tools", type=Path, metavar="FILE", help="make only tasks, for this world in Python")
    add("--out", type=Path, required=True, metavar="DIR", help="the same command resumes in it")
    add("--checks", type=Path, metavar="FILE", help="where reward comes from")
    add(
        "--minutes",
        type=within(float, 0.001),
        help="limits training (default 10); for method transcript, the whole command (15)",
    )
    add("--steps", type=within(int, 1), help="train this many steps, for a repeatable run")
    add_simulator_flags(parser, "train on plays that it answers")
    add("--size", type=one_of(*get_args(ModelSize)), help="transcript: small, or large for a GPU")
    add("--base", metavar="ID_OR_DIR", help="go on from this checkpoint or small model")
    add("--lora", type=within(int, 1), metavar="RANK", help="train adapters, and merge them in")
    add("--diffusion", action="store_true", help="convert an autoregressive --base to diffusion")
    add(
        "--prompt",
        type=one_of("short", "full"),
        help="for fine-tuning: short (default), or full, with the system prompt and the task",
    )
    add("--learning-rate", type=within(float, 1e-12))
    add("--threads", type=within(int, 1), help="default 1; for method transcript, all cores")
    add("--seed", type=within(int, 0))
    add("--force", action="store_true", help="replace the world or model in DIR; your files stay")
    add("--objective", type=one_of("espo", "diffu-grpo", "wd1"), help="espo, diffu-grpo or wd1")
    sizing = parser.add_mutually_exclusive_group().add_argument
    sizing("--blocks", type=Path, metavar="FILE", help="rl: each sample's size, from this profile")
    sizing("--block-size", type=within(int, 1, 128), help="rl: one size for all")
    add("--repair-url", metavar="URL", help="spec: ask this OpenAI-compatible server for repairs")
    add("--repair-model", metavar="NAME")
    add_setting(parser, "--repair-api-key", None, "that server's key", metavar="KEY")
    add_judge_flags(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from maskworld_server.training.learn import learn

    result = learn(config_from(LearnConfig, vars(arguments)))
    if result.report is not None:
        print_report(result.report, result.table, as_json=arguments.json)
    for note in result.notes:
        print(note, file=sys.stderr)
