"""`maskworld play`."""

import argparse
import contextlib
import json

from maskworld import WorldEnv, load_tasks
from maskworld.wire import Info


def play(arguments: argparse.Namespace) -> None:
    with contextlib.suppress(ImportError):
        import readline  # noqa: F401  (gives input() history and editing)

    tasks = load_tasks(arguments.tasks) if arguments.tasks else None
    with WorldEnv(
        url=arguments.url,
        world=None if tasks else arguments.world,
        tasks=tasks,
        grounding=arguments.grounding,
        steering={"style": arguments.style},
        max_steps=arguments.max_steps,
        split=arguments.split,
        difficulty=arguments.difficulty,
    ) as env:
        observation, info = env.reset(seed=arguments.seed)
        tools = info.get("tools")
        print(f"{observation}\n\n(Type ? to see what you can do, or quit to leave.)")
        while (action := _ask()) is not None:
            if action == "?":
                print("\n".join(map(_usage, tools) if tools else info["admissible_commands"]))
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
