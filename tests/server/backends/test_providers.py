"""Hosted APIs, played by a stand-in that answers as their documentation and bug reports say."""

import asyncio
import email.utils
import time

import pytest

from maskworld import errors
from maskworld_server.backends.backend import DoesNotFitError
from maskworld_server.backends.remote import RemoteBackend
from remote_engine import Engine, says
from support import household_question

CHAT = [{"role": "user", "content": "Hello."}]
RENAMED = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."


@pytest.fixture
def engine():
    with Engine() as engine:
        engine.replies = [says("Fine.")]
        yield engine


def using(url, scenario, **options):
    async def main():
        backend = RemoteBackend(url, "chat", **options)
        try:
            return await scenario(backend)
        finally:
            await backend.close()

    return asyncio.run(main())


async def ask(backend):
    return (await backend.fill(household_question("look", temperature=0.5))).text


async def ask_twice(backend):
    return [await ask(backend), await ask(backend)]


def refusal(message, status=400):
    return status, {"error": {"message": message}}


@pytest.mark.parametrize(
    ("given", "base", "query"),
    [
        ("", "/v1", ""),
        ("/v1/", "/v1", ""),
        ("/v1/chat/completions", "/v1", ""),
        ("/chat/completions", "", ""),
        ("/v1beta/openai/", "/v1beta/openai", ""),
        ("/api/paas/v4", "/api/paas/v4", ""),
        ("/openai/v1", "/openai/v1", ""),
        ("/proxy", "/proxy/v1", ""),
        ("/team%2Fa/v1", "/team%2Fa/v1", ""),
        ("?key=a%2Fb", "/v1", "?key=a%2Fb"),
        ("/openai/deployments/d?api-version=1", "/openai/deployments/d", "?api-version=1"),
        ("/d/chat/completions?api-version=1&b=2", "/d", "?api-version=1&b=2"),
    ],
)
def test_a_base_url_keeps_its_path_and_query(engine, given, base, query):
    engine.base, engine.owned_by = base, "vllm"
    assert using(engine.url + given, ask_twice) == ["Fine."] * 2
    assert [path for path, _ in engine.visits[-2:]] == [f"{base}/chat/completions{query}"] * 2
    assert "chat_template_kwargs" in engine.requests[0]  # So `/models` was found too.


@pytest.mark.parametrize("url", ["localhost:8000", "ftp://host", "http://", "http://host:port"])
def test_a_malformed_url_is_refused(url):
    with pytest.raises(errors.InvalidRequestError, match="URL"):
        RemoteBackend(url, "chat")


def test_errors_show_no_secret_from_the_url(engine):
    engine.replies = [refusal("no")]
    with pytest.raises(errors.BackendError) as caught:
        using(engine.url.replace("//", "//me:secret@") + "/v1?key=secret", ask)
    assert "secret" not in str(caught.value)
    assert engine.visits[-1][1]["Authorization"].startswith("Basic ")


@pytest.mark.parametrize(
    ("query", "key", "header"),
    [("?api-version=1", "k", "k"), ("?api-version=1", "eyJ.a.b", None), ("", "k", None)],
)
def test_azure_gets_its_key_in_its_own_header(engine, query, key, header):
    using(f"{engine.url}/v1{query}", ask, api_key=key)
    _, headers = engine.visits[-1]
    assert (headers["api-key"], headers["Authorization"]) == (header, f"Bearer {key}")


@pytest.mark.parametrize(
    "models",
    [
        (200, [{"id": "chat"}]),
        (200, ["chat"]),
        (200, {"data": None}),
        (200, {"models": []}),
        (200, b"<html>"),
        *(refusal("no", status) for status in (400, 401, 403, 404, 405, 500, 501)),
    ],
)
def test_the_list_of_models_is_optional(engine, models):
    engine.models = models
    assert using(engine.url, ask) == "Fine."
    assert using(engine.url, RemoteBackend.is_ready)


def test_a_bare_list_still_names_the_engine(engine):
    engine.models = (200, [{"id": "chat", "owned_by": "sglang"}])
    using(engine.url, ask)
    assert "seed" not in engine.requests[0]


@pytest.mark.parametrize("status", [401, 503])
def test_a_wrong_key_or_a_loading_engine_is_not_ready(engine, status):
    engine.models, engine.replies = refusal("no", status), [refusal("no", status)]
    assert not using(engine.url, RemoteBackend.is_ready)


def test_a_reasoning_model_is_learned_once_by_requests_in_flight_together(engine):
    def reasoning_model(request):
        if "max_tokens" in request:
            return refusal(RENAMED)
        if "temperature" in request:
            return refusal("Unsupported value: 'temperature' does not support 0.5")
        if "logprobs" in request:
            return refusal("You are not allowed to request logprobs from this model", 403)
        return says("Fine.")

    async def scenario(backend):
        assert await asyncio.gather(*(ask(backend) for _ in range(8))) == ["Fine."] * 8
        engine.requests.clear()
        await backend.chat(CHAT, 50, 0.5)

    engine.replies = [reasoning_model]
    using(engine.url, scenario)
    assert engine.requests == [{"model": "chat", "messages": CHAT, "max_completion_tokens": 50}]


@pytest.mark.parametrize(
    ("message", "error"),
    [
        ("max_tokens is too large: at most 10 are supported", errors.BackendError),
        ("'max_tokens' or 'max_completion_tokens' is over the context length", DoesNotFitError),
    ],
)
def test_a_refused_value_does_not_rename_the_limit(engine, message, error):
    engine.replies = [refusal(message)]
    with pytest.raises(error, match="max_tokens"):
        using(engine.url, ask)
    assert len(engine.requests) == 1


@pytest.mark.parametrize(
    ("message", "field"),
    [
        ("Logprobs is not enabled for this model", "logprobs"),
        ('Unknown name "seed": Cannot find field.', "seed"),
    ],
)
def test_a_refused_field_is_recognised_as_providers_spell_it(engine, message, field):
    engine.replies = [(400, [refusal(message)[1]]), says("Fine.")]
    assert using(engine.url, ask) == "Fine."
    assert set(engine.requests[0]) - set(engine.requests[1]) == {field}


def test_a_model_that_reasons_past_the_limit_gets_a_higher_one(engine):
    usage = {"usage": {"completion_tokens_details": {"reasoning_tokens": 768}}}
    engine.replies = [(200, says("", "length")[1] | usage), says("Fine.")]
    assert using(engine.url, ask_twice) == ["Fine."] * 2
    assert [request["max_tokens"] for request in engine.requests] == [768, 8192, 8192]


def test_content_in_parts_and_nested_usage(engine):
    parts = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Fine."}]
    usage = {"total_tokens": 3, "cost": 0.5, "prompt_tokens_details": {"cached_tokens": 0}}
    engine.replies = [(200, says(parts)[1] | {"usage": usage})]
    reply = using(engine.url, lambda backend: backend.chat(CHAT, 50, 0))
    assert (reply.generated_text, reply.usage["total_tokens"]) == ("Fine.", 3)


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"code": 502, "message": "down"}},
        says("Half down", "error")[1],
        says("Half down", "abort")[1],
    ],
)
def test_a_failure_under_status_200_is_an_outage(engine, body):
    engine.replies = [(200, body)]
    with pytest.raises(errors.BackendError, match=r"failed 3 times.*down"):
        using(engine.url, ask)


@pytest.mark.parametrize("headers", [{"Retry-After": "1"}, {"retry-after-ms": "1000"}])
def test_a_retry_waits_as_long_as_it_is_asked_to(engine, headers):
    times = []

    def limited(_):
        times.append(time.monotonic())
        return (429, {}, headers) if len(times) == 1 else says("Fine.")

    engine.replies = [limited]
    assert using(engine.url, ask) == "Fine."
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize("as_date", [False, True])
def test_a_wait_beyond_the_deadline_is_passed_on_and_holds_other_requests(engine, as_date):
    wait = email.utils.formatdate(time.time() + 100, usegmt=True) if as_date else "100"
    engine.replies = [(429, {}, {"Retry-After": wait})]

    async def scenario(backend):
        for _ in range(2):
            with pytest.raises(errors.BackendError, match="asks for a wait") as caught:
                await ask(backend)
            assert 60 < caught.value.retry_after <= 100

    using(engine.url, scenario, timeout=30)
    assert len(engine.requests) == 1


@pytest.mark.parametrize("wait", ["soon", "-5", "nan", "inf", "Thu, 01 Jan 1970 00:00:00 GMT"])
def test_a_senseless_wait_is_ignored(engine, wait):
    engine.replies = [(503, {}, {"Retry-After": wait}), says("Fine.")]
    assert using(engine.url, ask) == "Fine."
