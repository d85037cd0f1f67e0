"""Saves and loads a small model: a Qwen3 `config.json` and `model.safetensors`, and its phrases."""

import json
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save

from maskworld.errors import InvalidRequestError
from maskworld.files import read_text
from maskworld_server.backends.vocabulary import END, MASK, Vocabulary
from maskworld_server.engine.transformer import Shape, Transformer

FORMAT_VERSION = 1


@dataclass(frozen=True)
class SmallModel:
    network: Transformer
    vocabulary: Vocabulary
    plays: tuple[str, ...] = ()
    """These name the learned worlds that it was trained for, and the shipped models it replaces."""

    def save(self, folder: Path) -> None:
        config = {
            "model_type": "qwen3",
            "architectures": ["Qwen3ForCausalLM"],
            **asdict(self.network.shape),
            "mask_token_id": MASK,
            "eos_token_id": END,
            "maskworld": {"version": FORMAT_VERSION, "plays": self.plays},
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
        (folder / "phrases.json").write_text(json.dumps(self.vocabulary.phrases, indent=0) + "\n")
        weights = save(self.network.published_weights(), {"format": "pt"})
        (folder / "model.safetensors").write_bytes(weights)

    @classmethod
    def load(cls, folder: Path) -> "SmallModel":
        try:
            config = json.loads(read_text(folder / "config.json"))
            if (version := config["maskworld"]["version"]) != FORMAT_VERSION:
                raise ValueError(f"its format version is {version}; upgrade maskworld")
            network = Transformer(Shape(**{f.name: config[f.name] for f in fields(Shape)}))
            network.load_published(load_file(folder / "model.safetensors"))
            vocabulary = Vocabulary(json.loads(read_text(folder / "phrases.json")))
            plays = tuple(config["maskworld"]["plays"])
            if len(vocabulary) != network.shape.vocab_size:
                raise ValueError("phrases.json belongs to another model")
        except KeyError as error:
            raise InvalidRequestError(f"the model in {folder} lacks {error}") from error
        except (ValueError, OSError, RuntimeError, SafetensorError) as error:
            raise InvalidRequestError(f"the model in {folder} is broken: {error}") from error
        return cls(network.eval(), vocabulary, plays)
