"""A family says which stock class holds a checkpoint's weights, and how the engine decodes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from maskworld_server.backends.prompts import PromptKind
from maskworld_server.engine.requests import DecodingConfig

Config = Mapping[str, Any]
"""A config is the contents of a `config.json`."""

QWEN_STOP_IDS = (151645, 151643)


@dataclass(frozen=True)
class Family:
    stock_type: str
    """This is the `model_type` of the `transformers` class that computes the same function."""
    decoding: DecodingConfig
    stop_ids: tuple[int, ...] = ()
    stock_settings: Config = field(default_factory=dict)
    """The stock class gets these entries on top of the checkpoint's config."""
    weight_conversions: Sequence[Any] = ()
    """`transformers` applies these transforms when it loads, and reverses them when it saves."""
    prompt: PromptKind = "full"
    disables_thinking: bool = True
    """The chat template is given `enable_thinking=False`, which may add an empty think block."""
