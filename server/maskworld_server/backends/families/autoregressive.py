"""Autoregressive models run in their own stock classes, as they are or converted to diffusion."""

from maskworld_server.backends.families.family import Config, Family
from maskworld_server.engine.requests import DecodingConfig

MODEL_TYPES = ("llama", "mistral", "qwen2", "qwen3", "qwen3_moe")

AUTOREGRESSIVE = DecodingConfig("causal", shift=True, mask_id=None, block_size=1)
CONVERTED = DecodingConfig(
    "sliding", shift=True, mask_id=None, block_size=8, threshold=0.998, in_order=True
)
"""A model decodes like this after `learn --diffusion`. Its config states the mask's id.

After so little training it misplaces distant tokens, so it reveals only a very sure prefix.
"""


def describe(config: Config) -> Family:
    is_converted = config.get("maskworld", {}).get("converted")
    return Family(config["model_type"], CONVERTED if is_converted else AUTOREGRESSIVE)
