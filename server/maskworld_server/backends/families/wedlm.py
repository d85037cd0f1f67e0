"""WeDLM attends causally, and is fed each block's known tokens before its masks."""

from maskworld_server.backends.families.family import QWEN_STOP_IDS, Config, Family
from maskworld_server.engine.requests import DecodingConfig

MODEL_TYPES = ("wedlm",)


def describe(config: Config) -> Family:
    return Family(
        "qwen3" if config.get("qk_norm") else "qwen2",  # The 7B models are shaped like Qwen2.5.
        DecodingConfig("reordered", shift=False, mask_id=151665, block_size=16),
        QWEN_STOP_IDS,
    )
