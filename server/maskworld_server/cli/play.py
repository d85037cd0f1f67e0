"""`maskworld play`."""

import argparse
import contextlib
import json

from maskworld import load_tasks
from maskworld.wire import Info
from maskworld_server.cli.connect import open_env


def play(arguments: argparse.Namespace) -> None:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  (gives input() history and editing)

    tasks = load_tasks(arguments.tasks) if arguments.tasks else None
    with open_env(
        arguments, tasks=tasks, grounding=arguments.grounding, max_steps=arguments.max_steps
    ) as env:
        observation, info = env.reset(seed=arguments.seed)
        tools = info.get("tools")
        print(f"{observation}\n\n(Type ? to see what you can do, or quit to leave.)")
        while (action := _ask()) is not None:
            if action == "?":
                print(
                    "\n".join(map(_usage, tools) if tools else info.get("admissible_commands", []))
                )
                continue
            observation, _, terminated, truncated, info = env.step(action)
            print(observation + ("" if info["valid"] or tools else f"  ({info['reason']})"))
            if terminated or truncated:
                print(
                    "You won!" if info["success"] else "Out of steps." if truncated else "You lost."
                )
                return


def _ask() -> str | None:
    try:
        while not (action := input("\n> ").strip()):
            pass
    except EOFError:
        return None
    return None if action.lower() in ("quit", "exit") else action


def _usage(tool: Info) -> str:
    function = tool["function"]
    arguments = dict.fromkeys(function["parameters"].get("properties", {}), "…")
    return json.dumps({"name": function["name"], "arguments": arguments}, ensure_ascii=False)
