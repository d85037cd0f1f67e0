"""SmolLM2-135M on groups of 8 that share a prompt: our engine, `transformers` and llama-server.

    python benchmarks/rollout_groups.py

All three compute in float32, get the same prompt tokens, and sample 32 tokens for each member.
Each round's prompt starts with a different number, so nothing is reused from an earlier one.
"""

import json
import tempfile
from pathlib import Path

import httpx

from common import household_turns, race
from llama_server import SMOLLM, llama_server, smollm_folder, write_gguf
from maskworld_envs import BLANK, Briefing
from maskworld_envs.household.templates import RULES
from maskworld_server.backends.backend import FillRequest
from maskworld_server.backends.loading import load_local
from maskworld_server.bench.workload import usable_cores

GROUP, NEW_TOKENS, ROUNDS = 8, 32, 3


def main() -> None:
    backend = load_local(SMOLLM)  # First, since it settles how torch's threads wait.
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

    with tempfile.TemporaryDirectory() as scratch:
        model = write_gguf(smollm_folder(), Path(scratch) / "smollm.gguf")
        flags = f"-np {GROUP} -c 8192 -t {usable_cores()} -ctk f32 -ctv f32 --cache-ram 0".split()
        with llama_server(model, *flags) as (url, _):
            seconds = race(
                {"maskworld": ours, "transformers": generate, "llama_server": llama}, ROUNDS
            )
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
