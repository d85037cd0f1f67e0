"""Times SmolLM2-135M on groups of 8 that share a prompt, in our engine and in three others.

    python benchmarks/rollout_groups.py [VLLM_FLAG ...]

All compute in float32 on every core, get the same prompt tokens, and sample 32 tokens for each
member. Each round's prompt starts with a different number, so nothing is reused from an earlier
one. vLLM compiles the model unless it is given --enforce-eager. The first round is not timed.
"""

import json
import os
import signal
import sys
import tempfile
from pathlib import Path
from unittest import mock

import httpx

from common import household_turns, race
from llama_server import SMOLLM, llama_server, smollm_folder, write_gguf
from maskworld_envs import BLANK, Briefing
from maskworld_envs.household.templates import RULES
from maskworld_server.backends.backend import FillRequest
from maskworld_server.backends.loading import load_local
from maskworld_server.cores import usable_cores
from vllm_server import vllm_server

GROUP, NEW_TOKENS, ROUNDS = 8, 32, 3


def main() -> None:
    # This comes first, since it settles how torch's threads wait. The servers keep their defaults.
    with mock.patch.dict(os.environ):
        backend = load_local(SMOLLM)
    import torch
    import transformers

    from maskworld_server.engine.requests import Gap, Request

    stock = transformers.AutoModelForCausalLM.from_pretrained(smollm_folder(), dtype=torch.float32)
    prompts = [
        [
            1000 + number,
            *backend.request(FillRequest(Briefing("", RULES), turn.context, BLANK))[0].prompt,
        ]
        for number, turn in enumerate(household_turns(None, ROUNDS + 1, 1))
    ]

    def ours(number: int) -> None:
        group = [
            Request(prompts[number], [Gap(NEW_TOKENS)], temperature=1, seed=s) for s in range(GROUP)
        ]
        backend.engine.complete(group)

    def generate(number: int) -> None:
        tokens = torch.tensor([prompts[number]] * GROUP)
        lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
        stock.generate(tokens, attention_mask=torch.ones_like(tokens), do_sample=True, **lengths)

    def llama(number: int) -> None:
        # `n_cmpl` is its own way to prefill a group once.
        body = {
            "prompt": prompts[number],
            "n_cmpl": GROUP,
            "n_predict": NEW_TOKENS,
            "ignore_eos": True,
        }
        replies = httpx.post(f"{url}/completion", json=body, timeout=600).raise_for_status().json()
        assert [reply["tokens_predicted"] for reply in replies] == [NEW_TOKENS] * GROUP

    def vllm(number: int) -> None:
        body = {"prompt": prompts[number], "n": GROUP, "max_tokens": NEW_TOKENS, "ignore_eos": True}
        os.killpg(vllm_process.pid, signal.SIGCONT)
        reply = httpx.post(f"{vllm_url}/v1/completions", json=body, timeout=1800).raise_for_status()
        os.killpg(vllm_process.pid, signal.SIGSTOP)  # When idle it spins, which slows the others.
        assert reply.json()["usage"]["completion_tokens"] == GROUP * NEW_TOKENS

    # With its default pages of 128 tokens, each member would compute the prompt's last page again.
    vllm_flags = ["--enable-prefix-caching", "--block-size", "32", "--max-model-len", "1024"]
    # By default it keeps one core free for its scheduler.
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))))
    with tempfile.TemporaryDirectory() as scratch:
        model = write_gguf(smollm_folder(), Path(scratch) / "smollm.gguf")
        flags = f"-np {GROUP} -c 8192 -t {usable_cores()} -ctk f32 -ctv f32 --cache-ram 0".split()
        with (
            llama_server(model, *flags) as (url, _),
            vllm_server(
                smollm_folder(), *vllm_flags, *sys.argv[1:], VLLM_CPU_OMP_THREADS_BIND=cores
            ) as (vllm_url, vllm_process),
        ):
            others = {"transformers": generate, "llama_server": llama, "vllm": vllm}
            seconds = race({"maskworld": ours} | others, ROUNDS)
    speedups = {
        f"against_{name}": taken / seconds["maskworld"]
        for name, taken in seconds.items()
        if name != "maskworld"
    }
    print(
        json.dumps(
            {"prompt_tokens": len(prompts[0]), "seconds_per_group": seconds} | speedups, indent=2
        )
    )


if __name__ == "__main__":
    main()
