"""Prints a reply for a tool that does not answer in JSON."""

from typing import Any

import yaml

from maskworld_envs.core.yaml_syntax import Dumper
from maskworld_envs.tools.spec.models import Notation
from maskworld_envs.tools.state import as_text

HEADING, BODY = "heading", "body"


def printed(reply: Any, notation: Notation) -> str:
    if notation == "yaml":
        return yaml.dump(reply, Dumper=Dumper, sort_keys=False, allow_unicode=True).rstrip("\n")
    if notation == "text":
        return "".join(map(as_text, reply.values() if isinstance(reply, dict) else reply))
    return repr(reply) if notation == "python" else _labelled(reply)


def _labelled(reply: Any) -> str:
    """Print a `Label: value` line for each field, with an empty line between records."""
    if isinstance(reply, list):
        return "\n\n".join(map(_labelled, reply))
    if not isinstance(reply, dict):
        return as_text(reply)
    if reply.keys() == {HEADING, BODY}:
        return as_text(reply[HEADING]) + _labelled(reply[BODY])
    return "\n".join(f"{label}: {as_text(value)}" for label, value in reply.items())
