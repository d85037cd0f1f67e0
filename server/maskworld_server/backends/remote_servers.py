"""Describes what each remote server can do with each kind of model.

The facts come from the sources of vLLM 0.35, SGLang 1.0, LMDeploy 0.18 and llama.cpp.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_DIFFUSION = re.compile(r"sdar|llada|diffusion|wedlm|dream|dllm", re.IGNORECASE)
_DIFFUSION_GEMMA = re.compile(r"diffusion[-_]?gemma", re.IGNORECASE)
_STANDARD = frozenset({"temperature", "seed", "response_format", "logprobs"})
_THINKING_SWITCH = frozenset({"chat_template_kwargs"})
_SPELLINGS = {
    "logprobs": r"log.?prob",
    "response_format": r"response.?format|json.schema|structured.output",
}
_UNSUPPORTED = re.compile(
    r"unsupported|not (supported|permitted|allowed)|unknown|unrecogni[sz]ed|deprecated"
    r"|(does not|doesn't) support|max_completion_tokens",
    re.IGNORECASE,
)
_BAD_VALUE = re.compile(r"too (large|high)|must be|at most|exceed|was reached", re.IGNORECASE)


@dataclass(frozen=True)
class Capabilities:
    fields: frozenset[str]
    """These optional request fields take effect, and no others are sent."""
    number_bounds: bool = False
    """Whether a schema may bound a number. Some hosted APIs reject that."""
    greedy_only: bool = False
    """Whether every request must state a temperature of 0."""
    seed_canvas: bool = False
    """Whether the server can pin tokens."""
    max_in_flight: int = 128
    """Further requests wait on our side, where waiting does not count against their deadline."""


def capabilities_of(server: str, model: str) -> Capabilities:
    """Look up what a server can do with a model. `server` is `owned_by` in `/v1/models`."""
    # SDAR's authors prompt it without the empty thought that the switch would add.
    switch = frozenset[str]() if "JetLM/SDAR" in model else _THINKING_SWITCH
    match server.lower(), bool(_DIFFUSION.search(model)):
        case "vllm", False:
            return Capabilities(_STANDARD | _THINKING_SWITCH, number_bounds=True)
        case "llamacpp", False:
            return Capabilities(_STANDARD | _THINKING_SWITCH)
        case "sglang", False:  # A seed takes effect only with a launch flag.
            return Capabilities(_STANDARD - {"seed"} | _THINKING_SWITCH)
        case "lmdeploy", False:  # Log-probabilities need a launch flag.
            return Capabilities(_STANDARD - {"logprobs"} | _THINKING_SWITCH)
        case "vllm", True if _DIFFUSION_GEMMA.search(model):
            # It has its own temperature schedule, and vLLM runs only 8 of its requests at once.
            return Capabilities(_THINKING_SWITCH | {"logprobs"}, seed_canvas=True, max_in_flight=16)
        case "vllm", True:  # It rejects a seed and structured output.
            return Capabilities(_THINKING_SWITCH | {"temperature", "logprobs"}, max_in_flight=64)
        case "sglang", True:  # Nemotron rejects any other temperature, and the rest ignore it.
            return Capabilities(switch, greedy_only=True)
        case "lmdeploy", True:
            return Capabilities(switch | {"temperature", "seed"})
        case _, True:
            return Capabilities(frozenset({"temperature"}))
    return Capabilities(_STANDARD)


def refused_fields(refusal: str, sent: Iterable[str]) -> set[str]:
    """Return the optional fields that an error message blames."""
    return {field for field in sent if re.search(_SPELLINGS.get(field, field), refusal, re.I)}


def wants_max_completion_tokens(refusal: str) -> bool:
    """Tell whether an error message rejects the name `max_tokens`, and not its value."""
    is_about_name = _UNSUPPORTED.search(refusal) and not _BAD_VALUE.search(refusal)
    return "max_tokens" in refusal and bool(is_about_name)
