"""Nemotron-Labs-Diffusion is Ministral 3, trained to denoise blocks of 32 after causal text."""

from transformers.core_model_loading import WeightRenaming

from maskworld_server.backends.families.family import Config, Family
from maskworld_server.engine.requests import DecodingConfig

MODEL_TYPES = ("nemotron_labs_diffusion",)


def describe(config: Config) -> Family:
    return Family(
        "ministral3",
        DecodingConfig("semicausal", shift=False, mask_id=100, block_size=32),
        # Ministral's padding id is Nemotron's stop token, whose embedding would never be trained.
        stock_settings={"pad_token_id": None},
        weight_conversions=[
            WeightRenaming(r"^encoder\.", "model."),
            WeightRenaming(r"^diffusion_head\.", "lm_head."),
        ],
    )
