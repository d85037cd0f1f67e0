"""Providers' errors and replies, each with what it must mean for the score."""

import json

import pytest

from maskworld_server.rollouts.responses import Cause, classify

CALL = {"id": "1", "function": {"name": "look", "arguments": "{}"}}


def error(message, **fields):
    return {"error": {"message": message, **fields}}


def completion(finish_reason, message=None, **fields):
    choice = {"message": message or {"content": None}, "finish_reason": finish_reason}
    return {"choices": [choice | fields]}


def classified(status, body, max_tokens=None):
    return classify(status, body if isinstance(body, str) else json.dumps(body), max_tokens)


OVERFLOWS = {
    "OpenAI": (400, error("Your input exceeds the context window of this model.")),
    "Azure": (400, error("Too much.", code="context_length_exceeded")),
    "Anthropic": (400, error("prompt is too long: 213462 tokens > 200000 maximum")),
    "Anthropic's bytes": (413, error("Request exceeds the maximum size", type="request_too_large")),
    "Gemini": (400, [error("The input token count (1196265) exceeds the maximum number")]),
    "Bedrock": (400, {"message": "Input is too long for requested model."}),
    "Groq": (400, error("Please reduce the length of the messages or completion.")),
    "Together": (403, error("Input token count + max_tokens must be less than the context length")),
    "Mistral": (400, {"message": "too large for model with 32768 maximum context length"}),
    "xAI": (400, {"error": "This model's maximum prompt length is 131072"}),
    "vLLM": (400, {"message": "The decoder prompt is longer than the maximum model length of 9."}),
    "SGLang": (400, {"message": "The input (9 tokens) is longer than the model's context length"}),
    "llama.cpp": (400, error("the request exceeds the available context size, try increasing it")),
    "TGI": (422, {"error": "Input validation error: `inputs` tokens + `max_new_tokens` must be"}),
    "Ollama": (400, error("prompt too long; exceeded max context length by 9 tokens")),
    "OpenRouter": (200, error("This endpoint's maximum context length is 9 tokens.", code=400)),
    "a gateway": (500, error("upstream: This model's maximum context length is 9 tokens.")),
    "no body": (413, ""),
}
OUTAGES = {
    "a rate limit in tokens": (429, error("Request too large for gpt-4o on tokens per min (TPM)")),
    "Bedrock's throttling": (429, {"message": "Too many tokens, please wait before trying again."}),
    "Anthropic": (529, error("Overloaded", type="overloaded_error")),
    "Groq's flex tier": (498, error("Capacity exceeded")),
    "TGI": (424, {"error": "Request failed during generation: Server error"}),
    "Go's context": (500, error("context deadline exceeded")),
    "llama.cpp's shared cache": (500, error("Context size has been exceeded.")),
    "a 503 that mentions the window": (503, error("No capacity for this maximum context length")),
    "an upstream's, as a 400": (400, error("Provider returned error", metadata="Overloaded")),
    "a proxy's page": (200, "<html>Gateway</html>"),
    "half a body": (200, '{"choices": [{"mess'),
    "no choices": (200, {"choices": []}),
    "no message": (200, {"choices": [{"finish_reason": "stop"}]}),
    "OpenRouter's body": (200, error("Upstream error", code=502)),
    "OpenRouter's choice": (200, completion("stop", {"content": "lo"}, error={"code": "server"})),
    "OpenRouter's reason": (200, completion("error", {"content": "go to"})),
    "OpenRouter's upstream": (200, completion("stop", native_finish_reason="network_error")),
    "the same, as a limit": (200, completion("length", native_finish_reason="network_error")),
    "a cold start": (200, completion(None)),
    "DeepSeek": (200, completion("insufficient_system_resource", {"content": "go to"})),
    "vLLM and SGLang": (200, completion("abort", {"content": "go to"})),
}
SETUPS = {
    "a key": (401, error("Incorrect API key provided")),
    "Gemini's key": (400, [error("API key expired. Please renew the API key.")]),
    "OpenRouter's credit": (402, error("This request requires more credits, or fewer max_tokens")),
    "Anthropic's credit": (400, error("Your credit balance is too low to access the API")),
    "LiteLLM's budget": (400, error("Budget has been exceeded!", type="budget_exceeded")),
    "Groq's tier": (413, error("Request too large for model `m`", code="rate_limit_exceeded")),
    "an account": (403, error("Your account was flagged")),
    "a region": (403, error("Country, region, or territory not supported")),
    "a model": (404, error("The model `m` does not exist.")),
    "Mistral's model": (400, {"message": "Invalid model: m"}),
    "a parameter": (400, error("Unsupported parameter: 'max_tokens' is not supported")),
    "a signature": (400, [error("Function call is missing a thought_signature")]),
    "a redirect": (307, ""),
}
FILTERS = {
    "Azure": (400, error("The response was filtered.", code="content_filter")),
    "OpenRouter": (403, error("m requires moderation. Your input was flagged for violence")),
}
UNKNOWNS = {
    "no body": (400, ""),
    "an echo of the chat": (422, {"detail": [{"msg": "Bad", "input": "My credit balance?"}]}),
    "a tool's name": (400, error("The model called get_balance, which does not exist")),
}


@pytest.mark.parametrize(
    ("cause", "status", "body"),
    [
        pytest.param(cause, *response, id=f"{cause.name}: {name}")
        for cause, responses in {
            Cause.OVERFLOW: OVERFLOWS,
            Cause.OUTAGE: OUTAGES,
            Cause.SETUP: SETUPS,
            Cause.FILTER: FILTERS,
            Cause.UNKNOWN: UNKNOWNS,
        }.items()
        for name, response in responses.items()
    ],
)
def test_a_failure_has_its_cause(cause, status, body):
    assert classified(status, body).cause is cause


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, error("Bad.", code="tool_use_failed", failed_generation="check my credit balance")),
        (400, error("Parsing failed.", code="output_parse_failed")),
        (200, error("Upstream error from Groq: Failed to call a function.", code=502)),
        (424, {"message": "Model produced invalid sequence as part of ToolUse."}),
        (500, error("error parsing tool call: raw='{]'")),
        (500, error("Failed to parse input at pos 9: <tool_call>")),
        (500, error("The model produced output that does not match the expected peg format")),
        (500, error("unexpected tokens remaining in message header")),
        (200, {"choices": [{"finish_reason": "function_call_filter: MALFORMED_FUNCTION_CALL"}]}),
        (200, completion("error", native_finish_reason="MALFORMED_FUNCTION_CALL")),
    ],
)
def test_a_call_that_the_provider_cannot_parse_is_the_policys_mistake(status, body):
    assert classified(status, body).is_broken


@pytest.mark.parametrize(
    ("reason", "is_cut_off"),
    [
        *((reason, True) for reason in ("length", "model_length", "MAX_TOKENS", "content_filter")),
        *((reason, False) for reason in ("stop", "eos", "eos_token", "tool_calls", None)),
    ],
)
def test_the_finish_reason_says_whether_a_reply_is_whole(reason, is_cut_off):
    assert classified(200, completion(reason, {"content": "look"})).is_cut_off == is_cut_off


def test_a_call_in_a_reply_that_used_every_token_is_cut_off():
    body = completion("tool_calls", {"tool_calls": [CALL]}) | {"usage": {"completion_tokens": 64}}
    assert [classified(200, body, limit).is_cut_off for limit in (64, 65)] == [True, False]


def test_an_empty_reply_that_the_policy_ended_is_its_own():
    reply = classified(200, completion("stop") | {"error": None})
    assert (reply.message, reply.is_cut_off, reply.is_broken) == ({"content": None}, False, False)
