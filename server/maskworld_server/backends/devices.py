"""Chooses the device that serves or trains a model."""

import logging
import os
import shutil

import torch

from maskworld.errors import InvalidRequestError
from maskworld_server.engine.device import avoid_cudnn_attention

_log = logging.getLogger("maskworld")

MIN_DRIVERS = {"12": 525, "13": 580}
"""The oldest NVIDIA driver is listed for each major version of CUDA."""


def choose_device(*, prefer_gpu: bool = True) -> str:
    """Return MASKWORLD_DEVICE, or else a GPU if there is one. Each trainer rank gets its own."""
    avoid_cudnn_attention()
    if name := os.environ.get("MASKWORLD_DEVICE", "").strip().lower():
        return _checked(name)
    if prefer_gpu and torch.cuda.is_available():
        return _checked("cuda")
    if prefer_gpu and shutil.which("nvidia-smi"):
        _log.warning("running on the CPU, although NVIDIA's driver is here: %s", _why_no_cuda())
    return "cpu"


def describe(device: str) -> str:
    return f"{device} ({torch.cuda.get_device_name(device)})" if "cuda" in device else device


def _checked(name: str) -> str:
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InvalidRequestError(
            f"MASKWORLD_DEVICE is `{name}`; give cpu, cuda or cuda:NUMBER"
        ) from None
    if device.type != "cuda":
        return name
    if not torch.cuda.is_available():
        raise InvalidRequestError(f"MASKWORLD_DEVICE is `{name}`, but {_why_no_cuda()}")
    count = torch.cuda.device_count()
    if ":" not in name:
        return f"cuda:{int(os.environ.get('LOCAL_RANK', '0')) % count}"
    if device.index >= count:
        raise InvalidRequestError(f"MASKWORLD_DEVICE is `{name}`, but torch sees {count} GPUs")
    return name


def _why_no_cuda() -> str:
    if torch.version.cuda is None:
        return "this build of torch has no CUDA"
    driver = MIN_DRIVERS.get(torch.version.cuda.partition(".")[0])
    needs = f"driver {driver} or later" if driver else "a driver as new"
    return (
        f"torch can use no GPU. It was built for CUDA {torch.version.cuda}, which needs {needs} "
        "(see `nvidia-smi`) and a GPU that CUDA_VISIBLE_DEVICES does not hide"
    )
