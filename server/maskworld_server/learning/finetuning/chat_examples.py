"""Turns logs into the prompts and replies that a published checkpoint is fine-tuned on."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from maskworld.errors import InvalidRequestError
from maskworld_envs import World
from maskworld_envs.traces.trace import Trace
from maskworld_server.backends.backend import FillRequest
from maskworld_server.backends.chat_template import ChatTemplate
from maskworld_server.backends.families import Family
from maskworld_server.backends.prompts import CHATS
from maskworld_server.learning.datasets import dataset_of

_log = logging.getLogger("maskworld")

Pair = tuple[FillRequest, str]


class Example(NamedTuple):
    """Checkpoints hold a checksum of this class's `repr`, so a rename stops old runs resuming."""

    prompt: list[int]
    reply: list[int]


def supervised_pairs(world: World[Any], traces: Sequence[Trace]) -> list[Pair]:
    """Return a request and its target for each logged step, and for each generated one."""
    examples = dataset_of(world).text_examples(traces)
    return [(FillRequest(e.briefing, e.context, e.canvas), e.answer) for e in examples]


def tokenised(
    pairs: Sequence[Pair], tokenizer: Any, family: Family, max_tokens: int
) -> list[Example]:
    """Encode the pairs that fit. A reply is users' text, so it never yields a special token."""
    template = ChatTemplate(tokenizer, disables_thinking=family.disables_thinking)
    examples = []
    for request, target in pairs:
        text = template.render(CHATS[family.prompt](request))
        prompt = tokenizer.encode(text, add_special_tokens=False)
        reply = tokenizer.encode(target, add_special_tokens=False, split_special_tokens=True)
        if len(prompt) + len(reply) < max_tokens:
            examples.append(Example(prompt, [*reply, family.stop_ids[0]]))
    if not examples:
        raise InvalidRequestError(f"no step of the logs fits the model's {max_tokens} tokens")
    if left_out := len(pairs) - len(examples):
        _log.warning(
            "%d of %d steps are over %d tokens, and left out", left_out, len(pairs), max_tokens
        )
    return examples
