"""Implements the proxy protocol of "MDLM world models": one prediction, with no episode."""

import io
import json
from typing import Any

from fastapi import APIRouter

from maskworld import wire
from maskworld.errors import BackendError, InvalidRequestError
from maskworld.validation import validated
from maskworld_server.api.bodies import FieldLimitRoute
from maskworld_server.backends.backend import DoesNotFitError, Message
from maskworld_server.backends.prompts import defused
from maskworld_server.episodes.service import Service
from maskworld_server.event_loop import pacing


def proxy_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["Proxy"], route_class=FieldLimitRoute)

    @router.post("/", include_in_schema=False)
    @router.post("/predict")
    async def predict(body: dict[str, Any]) -> wire.PredictReply:
        """Predict the observation for a `state` and an `action`, with the server's chat model.

        The fields may be at the top level or under `input`. The answer is not checked.
        """
        request = validated(wire.PredictRequest, body.get("input", body))
        backend = next((h.backend for h in service.hosted.values() if h.backend.large), None)
        if backend is None:
            raise BackendError("/predict needs a chat model, and this server has none: see --model")
        chat = await pacing.in_thread(lambda: _chat(request))
        try:
            return await backend.chat(chat, request.max_tokens, request.temperature)
        except DoesNotFitError as error:
            raise InvalidRequestError(str(error)) from error

    return router


def _chat(request: wire.PredictRequest) -> list[Message]:
    prompt = f"State: {_text(request.state)}\n\nAction: {_text(request.action)}"
    chat = [Message(role="user", content=defused(prompt))]
    if request.system_prompt:
        chat.insert(0, Message(role="system", content=defused(request.system_prompt)))
    return chat


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    json.dump(value, text := io.StringIO())  # Unlike `dumps`, it lets other threads run.
    return text.getvalue()
