"""Serves a transcript model: turns a context and a canvas into a request, and tokens into text."""

import re
from collections.abc import Sequence

from maskworld.errors import BackendError
from maskworld_envs import Canvas, Hole
from maskworld_envs.learned.transcript.context import Answer, TranscriptContext
from maskworld_envs.learned.transcript.tokenizer import FIRST_END, OBJECTION, REFUSED, Ending
from maskworld_server.backends.backend import FillRequest, FillResult, Frame, Span
from maskworld_server.backends.local import LocalBackend
from maskworld_server.backends.transcript.checkpoint import TranscriptModel
from maskworld_server.backends.transcript.decoding import ReplyRequest
from maskworld_server.backends.transcript.engine import TranscriptEngine
from maskworld_server.backends.transcript.features import MAX_REPLY_TOKENS, Column, OpenStep
from maskworld_server.backends.transcript.transcripts import Transcripts
from maskworld_server.engine.requests import MASKED, Cell, Completion, DecodingConfig, Gap
from maskworld_server.engine.scheduler import Limits

DEFAULT_CACHE_MB = 512
THRESHOLD = 0.97
"""A token with at least this probability is accepted without verification or sampling."""
_IMPLIED_SPACE = re.compile(r"^ (?=\w)|(?<=\w) $")


class TranscriptBackend(LocalBackend[TranscriptEngine]):
    """This back end has a single engine, so an episode's next step finds its cached prefix."""

    samples = True

    def __init__(self, name: str, model: TranscriptModel, cache_mb: int | None = None) -> None:
        self._tokenizer, self._block_size = model.tokenizer, model.network.shape.block_size
        config = DecodingConfig(
            "reordered",
            shift=False,
            mask_id=None,
            block_size=self._block_size,
            threshold=THRESHOLD,
            in_order=True,
        )
        limits = Limits(max_pass_tokens=4096, cache_bytes=(cache_mb or DEFAULT_CACHE_MB) << 20)
        super().__init__(name, [TranscriptEngine(model.network, config, limits)], torch_threads=1)
        self._transcripts = Transcripts(model.tokenizer)
        self._stops = frozenset(range(REFUSED, model.tokenizer.first_text))

    async def fill(self, fill: FillRequest) -> FillResult:
        request = self.request(fill)
        return self.result(request, await self.complete(request))

    def request(self, fill: FillRequest) -> ReplyRequest:
        context, encode = fill.context, self._tokenizer.encode
        if not isinstance(context, TranscriptContext):
            raise BackendError(f"{self.name} can play only the world that it was learned with")
        encoding = self._transcripts.encode(context.opening, context.exchanges)
        transcript, rare = encoding.transcript, encoding.rare.copy()
        step = transcript.begin(encode("".join(context.action), rare))
        prompt = transcript.columns[:, Column.TOKEN].tolist() + step.tokens
        if encoding.first_step:
            # The prompt keys the cache, and steps that have left the window live on in the ledger.
            prompt[0] = hash((prompt[0], context.exchanges[: encoding.first_step]))
        return ReplyRequest(
            prompt=prompt,
            canvas=self._canvas(fill.canvas, self._max_reply_tokens(step), rare),
            block_size=min(fill.block_size or self._block_size, self._block_size),
            temperature=fill.temperature,
            seed=fill.seed,
            trace=fill.trace,
            step=step,
            rare=rare,
            anchors=[tokens for name in context.must_appear if (tokens := encode(name, rare))],
            anchored={},
        )

    def result(self, request: ReplyRequest, completion: Completion) -> FillResult:
        vocabulary, last = self._tokenizer.vocabulary, completion.fillings[-1][-1]
        fillings = iter(completion.fillings)
        cells: list[Cell] = []
        for span in request.canvas:
            if isinstance(span, Gap):
                cells += [Cell(token, False) for token in next(fillings) if token not in span.stops]
            else:
                cells += [Cell(token, True) for token in span]
        spans = self._spans(request, cells)
        frames = [self._spans(request, frame) for frame in completion.frames]
        if last == REFUSED and vocabulary.refusal is not None:
            answer = Answer(vocabulary.refusal)
            frames[1:] = [[Span(text=vocabulary.refusal, kind="generated")] for _ in frames[1:]]
        else:
            text = "".join(span["text"] for span in spans)
            ending = vocabulary.endings[last - FIRST_END]
            if completion.fillings[0][:1] == [OBJECTION]:
                ending = Ending(valid=False) if ending.reward > 0 else ending._replace(valid=False)
            answer = Answer(text, ending)
        pinned = sum(len(span["text"]) for span in spans if span["kind"] == "pinned")
        return FillResult(
            str(answer), pinned, completion.confidence, frames, passes=completion.passes
        )

    def _max_reply_tokens(self, step: OpenStep) -> int:
        """Allow twice the longest logged reply of this kind, to cut short a model that loops."""
        longest = self._tokenizer.vocabulary.longest_replies
        tokens = longest.get(step.action.kind) or max(longest.values(), default=MAX_REPLY_TOKENS)
        return min(2 * tokens + 2, MAX_REPLY_TOKENS)

    def _canvas(self, canvas: Canvas, room: int, rare: dict[str, int]) -> list[list[int] | Gap]:
        """Tokenize a canvas.

        A gap ends early if the model writes the first pinned token after it.
        """
        parts: list[list[int] | Hole] = []
        for part in canvas:
            if isinstance(part, Hole):
                parts.append(part)
            elif tokens := self._tokenizer.encode(_IMPLIED_SPACE.sub("", part), rare):
                parts.append(tokens)
        if not parts or not isinstance(parts[-1], Hole):
            parts.append(Hole(size=0))
        spans: list[list[int] | Gap] = []
        for span, following in zip(parts, [*parts[1:], None], strict=True):
            if not isinstance(span, Hole):
                spans.append(span)
            elif following is None:  # The last gap needs one more position, for the end token.
                spans.append(Gap(room if span.size is None else span.size + 1, self._stops))
            else:
                stops = following[:1] if isinstance(following, list) else []
                spans.append(Gap(span.size or 1, frozenset(stops)))
        return spans

    def _spans(self, request: ReplyRequest, cells: Sequence[Cell]) -> Frame:
        """Group tokens into runs of pinned, generated and masked text."""
        anchored = {start + n for start, name in request.anchored.items() for n in range(len(name))}
        texts = self._tokenizer.spell((cell.token for cell in cells), request.rare)
        spans: Frame = []
        for index, (cell, text) in enumerate(zip(cells, texts, strict=True)):
            span = Span(
                text=text, kind="pinned" if cell.pinned or index in anchored else "generated"
            )
            if cell.token == MASKED:
                span["kind"] = "masked"
            if spans and spans[-1]["kind"] == span["kind"]:
                spans[-1]["text"] += span["text"]
            else:
                spans.append(span)
        return spans
