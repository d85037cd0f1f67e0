"""Where the engine runs."""

import os

import torch


def choose_device() -> str:
    return os.environ.get("MASKWORLD_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
