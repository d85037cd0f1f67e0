"""Reads replies that a tool printed as YAML.

Almost any prose is valid YAML too. So a text counts only if printing its value gives the text back.
"""

import json
import re
from functools import lru_cache
from typing import Any

import yaml

from maskworld_envs.core.yaml_syntax import Dumper, Loader

_MAX_DEPTH = 50
_BLOCK = re.compile(r"- |[^\n:]{1,80}:\s")
_BEYOND_LABELS = re.compile(r"^(?:- | |[^\n:]{1,80}: ['\"\[{])", re.MULTILINE)
_LAYOUT = re.compile(r"[\s'\"\\]|(?<=: )[|>][-+]?$", re.MULTILINE)
"""This matches what YAML libraries print differently: indentation, folding and quotes."""


def is_plainly_yaml(text: str) -> bool:
    """Return whether the text is YAML with a list, nesting or quotes, which labelled lines lack."""
    value = yaml_value(text) if _BEYOND_LABELS.search(text) else None
    if isinstance(value, dict) and len(value) == 1:  # `Error: …` is likelier to be a message.
        return all(isinstance(inner, dict | list) for inner in value.values())
    return value is not None


@lru_cache(4096)
def yaml_value(text: str) -> Any:
    """Return the list or the mapping that the text prints in block style, or None."""
    try:
        if not _BLOCK.match(text) or not _is_small_tree(text):
            return None
        value = json.loads(json.dumps(yaml.load(text, Loader), allow_nan=False))
    except (yaml.YAMLError, TypeError, ValueError):
        return None
    reprints = (
        yaml.dump(value, Dumper=Dumper, sort_keys=False, allow_unicode=keeps_unicode)
        for keeps_unicode in (True, False)
    )
    essence = _LAYOUT.sub("", text)
    return value if any(_LAYOUT.sub("", reprint) == essence for reprint in reprints) else None


def _is_small_tree(text: str) -> bool:
    """Rule out aliases, which can expand without bound, and nesting that overflows the stack."""
    depth = 0
    for event in yaml.parse(text, Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH or isinstance(event, yaml.AliasEvent):
            return False
    return True
