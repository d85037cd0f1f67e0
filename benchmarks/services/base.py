"""What the services share: their tool schemas, and a scripted agent that makes mistakes."""

import inspect
import json
import random

from maskworld_envs.traces.trace import Message, Trace, Transition, call_text

PEOPLE = ["Amara", "Boris", "Chiara", "Dev", "Elif", "Farid", "Greta", "Hugo", "Ines", "Jonas"]
_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}


class RefusedError(Exception):
    pass


class Service:
    """Each public method of a subclass is a tool, except `errand` and `reads`."""

    def errand(self, rng: random.Random) -> tuple[str, list[tuple[str, dict]]]:
        """Return a user's request and an agent's calls for it, which seldom check a write."""
        raise NotImplementedError

    def reads(self, arguments: dict) -> list[tuple[str, dict]]:
        """Return calls that would show the effect of a call with these arguments."""
        raise NotImplementedError

    def _print(self, reply) -> str:
        return reply if isinstance(reply, str) else json.dumps(reply)

    def _refuse(self, error: RefusedError):
        return str(error)

    def _call(self, name: str, arguments: dict) -> str:
        try:
            return self._print(getattr(self, name)(**arguments))
        except RefusedError as error:
            return self._print(self._refuse(error))


def tools_of(service: type[Service]) -> list[dict]:
    tools = []
    for name, method in vars(service).items():
        if inspect.isfunction(method) and not name.startswith("_") and not hasattr(Service, name):
            _, *given = inspect.signature(method).parameters.values()
            parameters = {
                "type": "object",
                "properties": {p.name: {"type": _TYPES[p.annotation]} for p in given},
                "required": [p.name for p in given if p.default is p.empty],
            }
            function = {"name": name, "description": method.__doc__, "parameters": parameters}
            tools.append({"type": "function", "function": function})
    return tools


def _play(service: type[Service], calls: list[tuple[str, dict]]) -> list[Transition]:
    live = service()
    return [Transition(action=call_text(*call), observation=live._call(*call)) for call in calls]


def logs_of(service: type[Service], count: int, seed: int = 0) -> list[Trace]:
    """Generate training chats. In one of eight, the agent reads back what it wrote."""
    tools, logs = tools_of(service), []
    for number in range(count):
        rng = random.Random(f"log/{seed}/{number}")
        request, calls = service().errand(rng)
        if rng.random() < 1 / 8:
            calls += service().reads(calls[-1][1])
        steps = _play(service, calls)
        dialogue = [
            Message(role="user", text=request, step=0),
            Message(role="assistant", text=f"The result: {steps[-1].observation}", step=len(steps)),
        ]
        fields = {"instruction": request, "tools": tools, "dialogue": dialogue, "reward": 1}
        logs.append(Trace(id=f"log-{number}", group=request, steps=steps, **fields))
    return logs


def probes_of(service: type[Service], count: int) -> list[Trace]:
    """Generate test episodes of three errands, whose writes are read back and at times repeated."""
    probes = []
    for number in range(count):
        rng, calls = random.Random(f"probe/{number}"), []
        for _ in range(3):
            _, errand = service().errand(rng)
            checks = service().reads(errand[-1][1])
            calls += errand + checks + ([errand[-1], *checks] if rng.random() < 0.3 else [])
        probes.append(Trace(id=f"probe-{number}", steps=_play(service, calls)))
    return probes
