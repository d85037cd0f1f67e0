"""SDAR is Qwen3, trained further for block diffusion in aligned blocks of 4."""

from maskworld_server.backends.families.family import QWEN_STOP_IDS, Config, Family
from maskworld_server.engine.requests import DecodingConfig

MODEL_TYPES = ("sdar", "sdar_moe")


def describe(config: Config) -> Family:
    return Family(
        "qwen3_moe" if config["model_type"] == "sdar_moe" else "qwen3",
        DecodingConfig("aligned", shift=False, mask_id=151669, block_size=4),
        QWEN_STOP_IDS,
        disables_thinking=False,  # Its authors prompt it without an empty think block.
    )
