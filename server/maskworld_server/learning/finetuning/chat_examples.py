"""From logs to the prompts and replies that a published checkpoint is fine-tuned on."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from maskworld.errors import InvalidRequestError
from maskworld_envs import World
from maskworld_envs.traces.trace import Trace
from maskworld_server.backends.backend import FillRequest
from maskworld_server.backends.chat import ChatTemplate
from maskworld_server.backends.prompts import CHATS, PromptKind
from maskworld_server.learning.datasets import dataset_of

_log = logging.getLogger("maskworld")

Pair = tuple[FillRequest, str]


class Example(NamedTuple):
    """Checkpoints hold a checksum of its `repr`, so these names are part of their format."""

    prompt: list[int]
    reply: list[int]


def supervised_pairs(world: World[Any], traces: Sequence[Trace]) -> list[Pair]:
    """A pair for each logged step, and as many generated ones if the world can generate them."""
    examples = dataset_of(world).text_examples(traces)
    return [(FillRequest(e.briefing, e.context, e.canvas), e.answer) for e in examples]


def tokenised(
    pairs: Sequence[Pair], tokenizer: Any, prompt_kind: PromptKind, stop: int, max_tokens: int
) -> list[Example]:
    """Encode the pairs that fit. A reply is users' text, so it never yields a special token."""
    template, examples = ChatTemplate(tokenizer), []
    for request, target in pairs:
        text = template.render(CHATS[prompt_kind](request))
        prompt = tokenizer.encode(text, add_special_tokens=False)
        reply = tokenizer.encode(target, add_special_tokens=False, split_special_tokens=True)
        if len(prompt) + len(reply) < max_tokens:
            examples.append(Example(prompt, [*reply, stop]))
    if not examples:
        raise InvalidRequestError(f"no step of the logs fits the model's {max_tokens} tokens")
    if left_out := len(pairs) - len(examples):
        _log.warning(
            "%d of %d steps are over %d tokens, and left out", left_out, len(pairs), max_tokens
        )
    return examples
