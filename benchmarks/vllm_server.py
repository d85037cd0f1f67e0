"""Runs a checkpoint in the CPU build of vLLM that `.ci/run` installs, for tests and benchmarks."""

import os
import subprocess
import sys
from contextlib import AbstractContextManager
from pathlib import Path

from common import inference_server

PYTHON = Path(__file__).parent.parent / ".venv-vllm" / "bin" / "python"

# The `vllm` command fails, because this build's distribution has another name.
_API_SERVER = ("-m", "vllm.entrypoints.openai.api_server")
# By default vLLM reports its usage, and looks for its address by connecting to a public one.
LOOPBACK_ONLY = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}


def vllm_server(
    folder: Path, *flags: str, **variables: str
) -> AbstractContextManager[tuple[str, subprocess.Popen]]:
    """Serve the folder in float32, with 1 GB of cache. `variables` go into its environment."""
    if not PYTHON.exists():
        raise FileNotFoundError(f"{PYTHON} is missing: .ci/run installs vLLM there")
    command = [PYTHON, *_API_SERVER, "--model", folder, "--dtype", "float32", *flags]
    environment = os.environ | LOOPBACK_ONLY | {"VLLM_CPU_KVCACHE_SPACE": "1"} | variables
    return inference_server(command, env=environment, stdout=sys.__stderr__)
