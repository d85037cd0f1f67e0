"""Implements `maskworld serve`. Its flags are in `serving/flags.py`, which Ray Serve also uses."""

import argparse

from maskworld_server.serving.flags import add_serve_flags, serve_config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_serve_flags(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int | None:
    config = serve_config(vars(arguments))
    if config.ray:
        from maskworld_server.ray_serve.local import serve_on_ray

        serve_on_ray(config)
    elif config.max_workers > 1:
        from maskworld_server.workers.supervisor import supervise

        return supervise(config)
    else:
        from maskworld_server.serving.server import serve

        serve(config)
    return None
