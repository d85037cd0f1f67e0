"""No GPU is needed: torch's own answers about CUDA are replaced."""

import logging
import shutil

import pytest
import torch

from maskworld.errors import InvalidRequestError
from maskworld_server.backends.devices import choose_device
from maskworld_server.backends.loading import load_local
from maskworld_server.engine.graphs import Graphs


@pytest.fixture
def gpus(monkeypatch):
    def install(count):
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
        monkeypatch.setattr(shutil, "which", lambda _: "/usr/bin/nvidia-smi")

    return install


def test_each_rank_gets_its_own_gpu_and_the_variable_overrides_that(gpus, monkeypatch):
    gpus(4)
    monkeypatch.setenv("LOCAL_RANK", "2")
    assert choose_device() == "cuda:2"
    monkeypatch.setenv("MASKWORLD_DEVICE", "cpu")
    assert choose_device() == "cpu"
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_a_small_model_leaves_the_gpu_to_the_trainer_and_says_so(gpus, caplog):
    gpus(4)
    with caplog.at_level(logging.INFO, "maskworld"):
        load_local("household-small")
    assert "household-small runs on cpu" in caplog.text


def test_a_driver_that_torch_cannot_use_is_named(gpus, caplog):
    gpus(0)
    assert choose_device() == "cpu"
    assert "driver 580 or later" in caplog.text


@pytest.mark.parametrize(
    ("count", "name", "cause"),
    [(0, "cuda", "driver 580"), (2, "cuda:2", "sees 2 GPUs"), (1, "gpu", "give cpu, cuda")],
)
def test_a_device_that_cannot_be_used_is_an_error(gpus, monkeypatch, count, name, cause):
    gpus(count)
    monkeypatch.setenv("MASKWORLD_DEVICE", name)
    with pytest.raises(InvalidRequestError, match=cause):
        choose_device()


def test_a_size_whose_capture_fails_runs_eagerly(caplog):
    def eager(inputs, size):
        calls.append(size)
        if len(calls) == 1:
            raise RuntimeError("operation not permitted when stream is capturing")
        return inputs + 1

    calls, graphs = [], Graphs()
    graphs.capture(eager, torch.zeros(8), 8)
    assert "without a CUDA graph" in caplog.text
    assert graphs.run(eager, torch.ones(8), 8).tolist() == [2] * 8
