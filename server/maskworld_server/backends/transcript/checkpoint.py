"""A transcript model on disk: `config.json`, `vocabulary.json` and `model.safetensors`."""

from pathlib import Path
from typing import Literal, NamedTuple, Self

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn import functional

from maskworld.errors import InvalidRequestError
from maskworld.files import read_text, replacing
from maskworld_envs.learned.transcript.tokenizer import VOCABULARY_FILE, Tokenizer
from maskworld_server.backends.devices import choose_device
from maskworld_server.backends.transcript.batches import FIRST_COUNT
from maskworld_server.backends.transcript.features import ODDITY_COUNT
from maskworld_server.backends.transcript.network import Network, Shape

CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
SIZES: dict[str, dict[str, int]] = {
    "small": {},
    "large": {"width": 256, "layers": 6, "heads": 8, "denoiser_layers": 2},
}
"""The small size suits a CPU, and the large one a GPU."""
_SINCE_VERSION_2 = ("readings", "recent", "suggestion", "objection.weight", "objection.bias")


class Notes(BaseModel):
    """This is the `maskworld` section of `config.json`, which the model loader reads."""

    plays: list[str]
    """The model can play only the world that it was trained on."""
    method: Literal["transcript"] = "transcript"


class Config(BaseModel):
    maskworld: Notes
    version: Literal[1, 2, 3, 4] = 4
    shape: Shape
    training: dict[str, int] = {}
    """This records how long the model trained. Nothing depends on it."""


class TranscriptModel(NamedTuple):
    tokenizer: Tokenizer
    network: Network
    plays: list[str]

    @classmethod
    def untrained(cls, tokenizer: Tokenizer, world: str, seed: int, size: str = "small") -> Self:
        torch.manual_seed(seed)
        registers = tokenizer.vocabulary.registers
        shown = sum(register.is_shown for register in registers)
        shape = Shape(
            tokenizer.size, **SIZES[size], registers=len(registers), shown_registers=shown
        )
        network = Network(shape)
        with torch.no_grad():  # An amount that the logs never show is then like any other.
            amounts = network.embedding.weight[tokenizer.first_amount : tokenizer.first_name]
            amounts.copy_(amounts[:1].clone())
        return cls(tokenizer, network, [world])

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Load a model onto the device that `MASKWORLD_DEVICE` names, or else a GPU if any."""
        tokenizer = Tokenizer.load(folder / VOCABULARY_FILE)
        try:
            config = Config.model_validate_json(read_text(folder / CONFIG_FILE))
            network = Network(config.shape)
            weights = load_file(folder / WEIGHTS_FILE)
            network.load_state_dict(_migrated(weights, config.version, network))
        except (ValidationError, SafetensorError, OSError, RuntimeError, KeyError) as error:
            raise InvalidRequestError(f"{folder} is no whole transcript model: {error}") from error
        if config.shape.vocabulary_size != tokenizer.size:
            raise InvalidRequestError(f"{folder / VOCABULARY_FILE} belongs to another model")
        return cls(tokenizer, network.to(choose_device()), config.maskworld.plays)

    def save(self, folder: Path, training: dict[str, int]) -> None:
        """Save the model. The config is written last, because it marks the folder as complete."""
        folder.mkdir(parents=True, exist_ok=True)
        self.tokenizer.save(folder / VOCABULARY_FILE)
        save_file(self.network.state_dict(), folder / WEIGHTS_FILE)
        with replacing(folder / CONFIG_FILE) as file:
            notes = Notes(plays=self.plays)
            config = Config(maskworld=notes, shape=self.network.shape, training=training)
            file.write(config.model_dump_json(indent=1) + "\n")


def _migrated(weights: dict[str, Tensor], version: int, network: Network) -> dict[str, Tensor]:
    """Add the weights that an older model lacks, as zeros, which have no effect."""
    if version == 1:
        weights |= {name: network.state_dict()[name] for name in _SINCE_VERSION_2}
    if version < 4:
        summary, features = weights["summary"], weights["features"]
        weights["summary"] = functional.pad(summary, (0, 0, 0, len(network.summary) - len(summary)))
        before, after = features.tensor_split([FIRST_COUNT - ODDITY_COUNT])
        weights["features"] = torch.cat((functional.pad(before, (0, 0, 0, ODDITY_COUNT)), after))
    return weights
