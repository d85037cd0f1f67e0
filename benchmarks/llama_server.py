"""Runs a Llama-shaped checkpoint in llama.cpp's server, for tests and benchmarks."""

import json
import os
import shutil
import subprocess
from contextlib import AbstractContextManager
from pathlib import Path

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

from common import inference_server

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def smollm_folder() -> Path:
    return Path(snapshot_download(SMOLLM, allow_patterns=["*.json", "*.safetensors", "*.txt"]))


def find_llama_server() -> str | None:
    return os.environ.get("MASKWORLD_TEST_LLAMA_SERVER") or shutil.which("llama-server")


def write_gguf(folder: Path, out: Path) -> Path:
    """Convert the checkpoint to GGUF in float32, which our engine also uses on a CPU."""
    config = json.loads((folder / "config.json").read_text())
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(vocabulary)
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if t in special else kinds.NORMAL for t in vocabulary])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in load_file(folder / "model.safetensors").items():
        # llama.cpp's RoPE pairs adjacent dimensions, where Hugging Face's pairs the two halves.
        if count := heads.get(name.split(".")[-2]):
            tensor = tensor.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(name, [".weight"]), tensor.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return out


def llama_server(model: Path, *flags: str) -> AbstractContextManager[tuple[str, subprocess.Popen]]:
    if (program := find_llama_server()) is None:
        raise FileNotFoundError("Put llama-server on the path, or in MASKWORLD_TEST_LLAMA_SERVER")
    quiet = ["--offline", "--no-webui", "--log-disable"]
    return inference_server([program, "-m", model, *quiet, *flags])
