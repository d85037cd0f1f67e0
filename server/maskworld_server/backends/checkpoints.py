"""Loads a published checkpoint through stock `transformers` classes: no remote code, no pickles."""

import json
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import jinja2
import torch
import transformers
from safetensors import SafetensorError
from transformers.conversion_mapping import register_checkpoint_conversion_mapping
from transformers.utils.hub import cached_file

from maskworld.errors import InvalidRequestError
from maskworld.files import read_text
from maskworld_server.backends.chat_template import ChatTemplate
from maskworld_server.backends.families import Family, config_entries, recognise
from maskworld_server.engine.stock import adopt
from maskworld_server.engine.transformer import Transformer

_NOT_FOR_STOCK = (
    "model_type",
    "architectures",
    "auto_map",
    "attn_implementation",
    "quantization_config",
)


@dataclass(frozen=True)
class Checkpoint:
    family: Family
    network: Transformer
    tokenizer: Any


def load_checkpoint(name: str, device: str) -> Checkpoint:
    """Load a folder or a Hugging Face id for the engine."""
    family, stock, tokenizer = load_stock(
        name, torch.float32 if device == "cpu" else torch.bfloat16
    )
    with _load_errors(name):
        return Checkpoint(family, adopt(stock.to(device)), tokenizer)


def load_stock(name: str, dtype: torch.dtype) -> tuple[Family, Any, Any]:
    """Return the family, the stock model and the tokenizer. An unknown family fetches no weights.

    The family's first stop id is the one that ends a reply in its chat template.
    """
    transformers.logging.set_verbosity_error()  # type: ignore[no-untyped-call]
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
    with _load_errors(name):
        config = _json(name, "config.json")
        family = recognise(name, config, _json(name, "generation_config.json", required=False))
        settings = {key: value for key, value in config.items() if key not in _NOT_FOR_STOCK}
        settings |= family.stock_settings
        stock_config = transformers.AutoConfig.for_model(family.stock_type, **settings)
        tokenizer = _tokenizer(name, stock_config)
        stops = (ChatTemplate(tokenizer).end_of_turn(), *family.stop_ids, tokenizer.eos_token_id)
        family = replace(family, stop_ids=tuple(dict.fromkeys(s for s in stops if s is not None)))
        stock_class: Any = transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(stock_config)]
        if conversions := list(family.weight_conversions):
            # They match only this family's tensor names, so the class still loads its own.
            register_checkpoint_conversion_mapping(
                stock_class.__name__, conversions, overwrite=True
            )
        stock, report = stock_class.from_pretrained(
            name,
            config=stock_config,
            dtype=dtype,
            use_safetensors=True,
            output_loading_info=True,
        )
        # `transformers` would otherwise initialize the missing weights at random.
        if wrong := sorted({*report["missing_keys"], *report["unexpected_keys"]}):
            raise ValueError(f"its weights do not fit a {family.stock_type}, as at {wrong[0]}")
        return family, stock, tokenizer


def save_stock(family: Family, stock: Any, tokenizer: Any, base: str, folder: Path) -> None:
    """Save in the layout of `base`, because the stock class's own config would lose the family."""
    stock.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    changes = {
        "generation_config.json": {"eos_token_id": family.stop_ids},
        "config.json": config_entries(family) | {"vocab_size": stock.config.vocab_size},
    }
    for file, ours in changes.items():
        settings = _json(base, file, required=False) | ours
        settings.pop("auto_map", None)
        (folder / file).write_text(json.dumps(settings, indent=2) + "\n")
    # safetensors writes for the owner alone, and a container serves as another user.
    for weights in folder.glob("model*.safetensors"):
        shutil.copymode(folder / "config.json", weights)


@contextmanager
def _load_errors(name: str) -> Iterator[None]:
    """Turn a failure to load the model into a one-line error that names it."""
    try:
        yield
    except InvalidRequestError:
        raise
    except KeyError as error:
        raise InvalidRequestError(f"cannot load the model {name}: it lacks {error}") from error
    except (OSError, ValueError, RuntimeError, SafetensorError, jinja2.TemplateError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InvalidRequestError(f"cannot load the model {name}: {cause}") from error


def _json(name: str, file: str, *, required: bool = True) -> dict[str, Any]:
    path = cached_file(name, file, _raise_exceptions_for_missing_entries=False)
    if path is None and required:
        raise ValueError(f"it has no {file}")
    return dict(json.loads(read_text(Path(path)))) if path else {}


def _tokenizer(name: str, stock_config: Any) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        name, config=stock_config, trust_remote_code=False
    )
    if not tokenizer.chat_template:
        raise ValueError("it has no chat template; use the family's chat or instruct model")
    return tokenizer
