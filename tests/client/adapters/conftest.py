import json
import os
import subprocess
import sys
from importlib import resources

import pytest
from safetensors.torch import load_file, save_file

from flaky_server import flaky_server
from namespace import APART, skip_without_namespaces
from support import EXAMPLES, ROOT, SOURCES, run_in
from tiny_checkpoints import SPECIAL, write_checkpoint
from trl_batches import TRL_ON_A_CPU, trl_sequences
from vllm_server import LOOPBACK_ONLY, PYTHON, vllm_server

HERE = ROOT / "tests" / "client" / "adapters"
IN_ONE_PROCESS = {"VLLM_ENABLE_V1_MULTIPROCESSING": "0", "TORCHDYNAMO_DISABLE": "1"}  # For speed.
QWEN_TAGS = ["think", "tool_call", "tool_response"]


@pytest.fixture
def flaky():
    with flaky_server() as service:
        yield service


@pytest.fixture(scope="session")
def policy(tmp_path_factory):
    """A tiny random Qwen3. Some of its replies end by themselves, and others reach their limit."""
    transformers, trl = map(pytest.importorskip, ("transformers", "trl"))
    folder = tmp_path_factory.mktemp("policy")
    write_checkpoint(folder, "qwen3", architectures=["Qwen3ForCausalLM"], head_dim=32)
    weights = load_file(folder / "model.safetensors")
    weights["model.embed_tokens.weight"][:, 0] = 4
    weights["lm_head.weight"][SPECIAL.index("<|im_end|>"), 0] = 6  # About one token in five.
    save_file(weights, folder / "model.safetensors", {"format": "pt"})

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, pad_token="<|endoftext|>")
    tokenizer.add_tokens([f"<{slash}{tag}>" for tag in QWEN_TAGS for slash in ("", "/")])
    tokenizer.chat_template = (resources.files(trl) / "chat_templates/qwen2_5.jinja").read_text()
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def vllm(policy):
    """The URL of a real vLLM that serves the policy, with the routes that trainers use."""
    if not PYTHON.exists():
        pytest.skip(".ci/run has not installed vLLM")
    flags = ["--enforce-eager", "--max-model-len", "8192", "--enable-scale-out"]
    flags += ["--logprobs-mode", "processed_logprobs"]
    flags += ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"]
    with vllm_server(policy, *flags, VLLM_SERVER_DEV_MODE="1", **IN_ONE_PROCESS) as (url, _):
        yield url


def report_of(environment, script, folder, *arguments, within=(), **variables):
    """Run a script in a trainer's own environment, and return the report that it writes."""
    paths = os.pathsep.join(str(ROOT / name) for name in (*SOURCES, "tests", "examples/trainers"))
    offline = {"HOME": str(folder), "HF_HOME": str(folder), "HF_HUB_OFFLINE": "1"}
    variables |= offline | {"PYTHONPATH": paths}
    run_in(environment, HERE / script, folder, *arguments, within=within, **variables)
    return json.loads((folder / "report.json").read_text())


@pytest.fixture(scope="session")
def verl_report(policy, tmp_path_factory):
    skip_without_namespaces()
    folder = tmp_path_factory.mktemp("verl")
    subprocess.run([sys.executable, EXAMPLES / "trainers/make_dataset.py", folder], check=True)
    # Ray must not start by itself, and the queue takes its address from Ray.
    loopback = {"RAY_ENABLE_AUTO_CONNECT": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    return report_of("verl", "verl_run.py", folder, policy, within=APART, **loopback)


@pytest.fixture(scope="session")
def verifiers_report(policy, vllm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("verifiers")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    subprocess.run(build, cwd=EXAMPLES / "trainers" / "maskworld_tasks", check=True)
    return report_of("verifiers", "verifiers_run.py", folder, policy, vllm)


@pytest.fixture(scope="session")
def tinker_report(policy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tinker")
    return report_of("tinker", "tinker_run.py", folder, policy, TINKER_TELEMETRY="0")


@pytest.fixture(scope="session")
def trl_colocated_report(policy, url, tmp_path_factory):
    variables = LOOPBACK_ONLY | IN_ONE_PROCESS | {"VLLM_CPU_KVCACHE_SPACE": "1"}
    folder = tmp_path_factory.mktemp("colocated")
    return report_of("vllm", "trl_vllm_run.py", folder, policy, MASKWORLD_URL=url, **variables)


@pytest.fixture(scope="session")
def trl_server_report(policy, url, vllm, tmp_path_factory):
    folder, variables = tmp_path_factory.mktemp("server"), LOOPBACK_ONLY | {"MASKWORLD_URL": url}
    return report_of("vllm", "trl_vllm_run.py", folder, policy, vllm, **variables)


@pytest.fixture
def trl_report(policy, url, tmp_path, monkeypatch):
    """One update without vLLM. Tokens are seen as they are drawn, and as they enter the loss."""
    trl, torch, datasets = map(pytest.importorskip, ("trl", "torch", "datasets"))
    adapter = pytest.importorskip("maskworld.adapters.trl")
    report, multinomial = {"sampled": [], "trained": []}, torch.multinomial

    def draw(*arguments):
        tokens = multinomial(*arguments)
        report["sampled"] += tokens.flatten().tolist()
        return tokens

    class Trainer(trl.GRPOTrainer):
        def compute_loss(self, model, inputs, **options):
            report["trained"] += trl_sequences(inputs)
            return super().compute_loss(model, inputs, **options)

    monkeypatch.setattr(torch, "multinomial", draw)
    monkeypatch.setenv("TRL_EXPERIMENTAL_SILENCE", "1")
    config = trl.GRPOConfig(str(tmp_path), max_steps=1, max_completion_length=5000, **TRL_ON_A_CPU)
    rollouts = adapter.rollout_func(url, max_steps=3, max_action_tokens=8, list_commands=False)
    data = datasets.Dataset.from_list(adapter.rows(range(8)))
    Trainer(str(policy), adapter.reward, config, data, rollout_func=rollouts).train()
    return report
