"""What each remote engine honours for each kind of model. Nothing else is sent to it.

From the sources of vLLM 0.35, SGLang 1.0, LMDeploy 0.18 and llama.cpp.
"""

import re

_DIFFUSION = re.compile(r"sdar|llada|diffusion|wedlm|dream|dllm", re.IGNORECASE)
_STANDARD = frozenset({"temperature", "seed", "response_format", "logprobs"})
_THINKING_SWITCH = frozenset({"chat_template_kwargs"})


def honoured(engine: str, model: str) -> frozenset[str]:
    """The optional request fields that take effect. `engine` is `owned_by` in `/v1/models`."""
    own_sampler = "diffusiongemma" in model.lower().replace("-", "")
    match engine.lower(), bool(_DIFFUSION.search(model)):
        case "vllm" | "llamacpp", False:
            return _STANDARD | _THINKING_SWITCH
        case "sglang", False:  # A seed counts only under a launch flag.
            return _STANDARD - {"seed"} | _THINKING_SWITCH
        case "lmdeploy", False:  # So do log-probabilities.
            return _STANDARD - {"logprobs"} | _THINKING_SWITCH
        case "vllm", True:  # It rejects a seed and structured output.
            return _THINKING_SWITCH | (set() if own_sampler else {"temperature"})
        case "sglang", True:  # It decodes by argmax.
            return _THINKING_SWITCH
        case "lmdeploy", True:
            return _THINKING_SWITCH | {"temperature", "seed"}
        case _, True:
            return frozenset({"temperature"})
    return _STANDARD
