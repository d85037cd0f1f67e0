"""Settings for a small GRPO run, and a reader for the batches that reach TRL's loss."""

TRL_ON_A_CPU = {
    "use_cpu": True,
    "bf16": False,
    "model_init_kwargs": {"dtype": "float32"},
    "gradient_checkpointing": False,
    "per_device_train_batch_size": 4,
    "num_generations": 2,
    "save_strategy": "no",
    "report_to": "none",
}


def trl_sequences(inputs):
    """Return each row's tokens, loss mask and sampled log-probabilities, without the padding."""
    sequences = []
    for row, prompt in enumerate(inputs["prompt_ids"]):
        prompt = prompt[inputs["prompt_mask"][row] > 0].tolist()
        tokens, mask, logprobs = (
            inputs[name][row][inputs["completion_mask"][row] > 0].tolist()
            for name in ("completion_ids", "tool_mask", "sampling_per_token_logps")
        )
        before = [0] * len(prompt)
        sequences.append(
            {"tokens": prompt + tokens, "mask": before + mask, "logprobs": before + logprobs}
        )
    return sequences
