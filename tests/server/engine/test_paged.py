"""The paged kernel without a GPU: in Triton's interpreter, compiled for Hopper, and on `meta`."""

import gc
import itertools
import json
import os
import subprocess
import sys
import weakref
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from maskworld_server.engine.engine import Engine
from maskworld_server.engine.requests import Gap, Request
from maskworld_server.engine.scheduler import Limits

triton = pytest.importorskip("triton")

import gpu_check  # noqa: E402
import gpu_memory  # noqa: E402
from maskworld_server.engine import device, paged, paged_kernel  # noqa: E402
from maskworld_server.engine.stock import adopt  # noqa: E402

ENGINE_TESTS = Path(__file__).with_name("test_engine.py")


def test_in_the_interpreter_every_family_decodes_as_the_reference_does():
    """In a process of its own, because Triton reads the variable when it is imported."""
    command = [sys.executable, "-m", "pytest", "-q", ENGINE_TESTS, "-k", "interpreted"]
    interpreting = os.environ | {"TRITON_INTERPRET": "1"}
    result = subprocess.run(command, env=interpreting, capture_output=True, text=True)
    assert "7 passed" in result.stdout, result.stdout


def test_the_gpu_check_runs_with_no_other_package():
    hidden = ["gymnasium", "pydantic", "fastapi", "maskworld", "maskworld_envs"]
    script = (
        f"import runpy, sys; sys.modules.update(dict.fromkeys({hidden}));"
        f"runpy.run_path({gpu_check.__file__!r}, run_name='__main__')"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, "--tiny"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    rows = list(map(json.loads, result.stdout.splitlines()))
    assert [row["right"] for row in rows if "check" in row] == [True] * 8
    assert [row["tokens_per_second"] > 0 for row in rows if "timed" in row] == [True] * 4


def test_the_gpu_check_frees_each_engine_without_the_garbage_collector(monkeypatch):
    engines = weakref.WeakSet()

    def new_engine(network, decoding, **_):
        engines.add(engine := Engine(network, decoding))
        engines.add(engine.runner)
        return engine

    monkeypatch.setattr(gpu_check, "new_engine", new_engine)
    workload = replace(gpu_check.ON_A_CPU, seconds=0)
    gc.disable()
    try:
        gpu_check.check(workload, gpu_check.SDAR)
        gpu_check.time_engine(workload, adopt(gpu_check.random_model(workload)), gpu_check.SDAR)
        assert not engines
    finally:
        gc.enable()


def test_the_gpu_checks_stock_batches_fit_a_24_gb_card():
    requests = itertools.islice(gpu_check.traffic(gpu_check.FULL), 256)
    sizes = [len(batch) * len(batch[-1].prompt) for batch in gpu_check.stock_batches(requests)]
    assert max(sizes) <= gpu_check.STOCK_BATCH_TOKENS
    assert 16 < gpu_memory.stock_peak_gib(rows=64) < 20


@pytest.mark.parametrize(
    ("heads", "key_heads", "head_dim", "dtype"),
    [(32, 8, 128, "bf16"), (9, 3, 64, "bf16"), (4, 4, 24, "fp32")],
    ids=["SDAR-8B", "SmolLM2", "small"],
)
def test_the_kernel_compiles_for_hopper(heads, key_heads, head_dim, dtype, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    like = torch.empty(0, dtype={"bf16": torch.bfloat16, "fp32": torch.float32}[dtype])
    constants = paged_kernel.constants(
        like.new_empty(1, heads, head_dim),
        like.new_empty(16, 2 * key_heads, head_dim),
        torch.empty(1, 2048),
    )
    signature = dict.fromkeys(("output", "queries", "cache"), f"*{dtype}")
    signature |= dict.fromkeys(("page_table", "horizons", "tiles"), "*i64")
    signature |= dict.fromkeys(constants, "constexpr")
    aligned = {(number,): [["tt.divisibility", 16]] for number in range(4)}
    source = triton.compiler.ASTSource(paged_kernel.attention_kernel, signature, constants, aligned)
    compiled = triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 90, 32))
    assert compiled.asm["cubin"]
    assert compiled.metadata.shared <= 99 << 10  # The least that a GPU with bfloat16 has.
    assert ("wgmma" in compiled.asm["ptx"]) == (dtype == "bf16")


def test_a_kernel_that_cannot_run_gives_way_to_sdpa(caplog):
    """Outside the interpreter it cannot take tensors on a CPU."""
    network = adopt(gpu_check.random_model(gpu_check.ON_A_CPU))
    engine = Engine(network, gpu_check.SDAR, Limits(paged_kernel=True, graphs=True))
    assert engine.runner.attention == "sdpa"
    assert "the paged kernel failed" in caplog.text
    assert len(engine.complete([Request([3] * 9, [Gap(5)])])[0].fillings[0]) == 5


@pytest.mark.parametrize("kernel", [True, False], ids=["paged", "sdpa"])
@pytest.mark.parametrize("scenario", gpu_memory.SCENARIOS.values(), ids=gpu_memory.SCENARIOS)
def test_scratch_memory_is_bounded(scenario, kernel):
    shape = replace(gpu_memory.SHAPE, num_hidden_layers=2)  # Layers reuse each other's scratch.
    assert 0 < gpu_memory.measure(*scenario, kernel=kernel, shape=shape)["scratch_gib"] < 2


def test_the_heaviest_pass_and_its_sampler_fit_beside_a_small_cards_cache():
    limits = device.gpu_limits(free_bytes=6 << 30)
    network = gpu_memory.meta_network(replace(gpu_memory.SHAPE, num_hidden_layers=2))
    engine = gpu_memory.meta_engine(network, gpu_check.NEMOTRON, limits)
    for token in range(limits.max_batch):
        engine.add(engine.plan(Request([token] * 128, [Gap(64)], temperature=1)))
    batch = engine.scheduler.next_batch()
    fed, pages = [job.next_input() for job in batch], [job.pages for job in batch]
    assert sum(len(own.logit_indices) for own in fed) == limits.max_open_positions
    scratch = gpu_memory.metered_pass(engine, fed, pages, sample=True).peak
    assert scratch < device.SCRATCH_BYTES == (6 << 30) - limits.cache_bytes


def test_a_sequences_pages_are_sent_to_the_device_once():
    table = paged.DevicePageTable(2, 4, torch.device("cpu"))
    first, second, third = [5, 6], [7], [5, 8, 9]
    assert table.rows_of([first, second]) == [0, 1]
    table.on_device[1] = -1
    assert table.rows_of([second, third]) == [1, 0]
    assert table.on_device.tolist() == [[5, 8, 9, 0], [-1] * 4]
    second += [3, 4]
    assert table.rows_of([second, third]) == [1, 0]
    assert table.on_device.tolist() == [[5, 8, 9, 0], [-1, 3, 4, -1]]
