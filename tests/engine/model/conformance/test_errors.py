"""What each provider's errors and unusable replies are taken to mean."""

import errno
import socket
import time
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from engine.model.error_parsing import parse_error
from tests.engine.model.conformance.support import Talk, both_ways, every_provider
from tests.fakes.provider import WIRES, Answer, Failure, call

pytestmark = pytest.mark.slow

# For each trouble of the fakes': the kind, whether it is throttling, and what the person is told.
MEANINGS = {
    "no credit": ("lasting", False, "top it up"),
    "spend limit": ("lasting", False, "spend limit"),
    "own spend limit": ("lasting", False, "spend limit"),
    "no quota": ("lasting", False, "turn on billing"),
    "rate limit": ("passing", True, "is limiting requests"),
    "too much at once": ("passing", True, "is limiting requests"),
    "daily quota": ("passing", True, "quota for the day"),
    "larger than the rate limit": ("too_long", False, "send less"),
    "too long": ("too_long", False, "send less"),
    "overloaded": ("passing", False, "is overloaded"),
    "bad key": ("lasting", False, "refused the API key"),
    "region": ("lasting", False, "doesn't let this account use"),
    "unverified": ("lasting", False, "doesn't let this account use"),
    "no access": ("lasting", False, "doesn't let this account use"),
    "closed account": ("lasting", False, "doesn't let this account use"),
    "no such model": ("lasting", False, "check model and api_base under [models.default]"),
    "flagged": ("bad_request", False, "other words"),
    "too little memory": ("lasting", False, "choose a smaller model"),
}


def assert_understood(error, trouble, failure):
    kind, throttled, told = MEANINGS[trouble]
    assert (error.kind, error.throttled, error.maybe_billed) == (kind, throttled, False), (trouble, str(error))
    assert told in str(error), trouble
    assert f"({failure.message[:10]}" in str(error), trouble
    assert "***" not in str(error)
    assert kind != "passing" or "try again" not in str(error)


@every_provider
@both_ways
async def test_an_error_is_free_and_gives_the_reason_and_the_next_step(talk, provider, route):
    for trouble, failure in WIRES[route].troubles.items():
        provider.next(failure)
        assert_understood(error := await talk.failure(route), trouble, failure)
        assert error.retry_after == (7 if error.throttled else None), trouble
    assert len(provider.requests) == len(WIRES[route].troubles)


@every_provider
@pytest.mark.parametrize("streamed", [True])
async def test_an_error_that_opens_a_stream_means_the_same(talk, provider, route):
    # Ollama's errors have no code to go by, and Bedrock has few for its streams.
    troubles = {"ollama": [], "bedrock": ["rate limit", "overloaded"]}.get(route)
    for trouble in troubles if troubles is not None else ["no credit", "rate limit", "too long", "overloaded"]:
        if failure := WIRES[route].troubles.get(trouble):
            provider.next(replace(failure, in_stream=True))
            assert_understood(await talk.failure(route), trouble, failure)
    provider.next(Failure(500, "It fell over", in_stream=True))
    error = await talk.failure(route)
    assert (error.kind, error.maybe_billed, "(It fell over)" in str(error)) == ("passing", True, True)


@every_provider
@both_ways
async def test_half_a_reply_is_no_answer_and_may_be_billed(talk, provider, route):
    for breaks in ("hang up", "end", "error"):
        provider.next(Answer("Half a reply", breaks=breaks))
        error = await talk.failure(route)
        assert (error.kind, error.maybe_billed, error.usage) == ("passing", True, None), breaks


@pytest.mark.parametrize(
    ("route", "finish"),
    [
        ("deepseek", "insufficient_system_resource"),
        ("mistral", "error"),
        ("openrouter", "error"),
        ("openai", "abort"),
        ("gemini", "MALFORMED_FUNCTION_CALL"),
        ("gemini", "OTHER"),
        ("google", "function_call_filter: MALFORMED_FUNCTION_CALL"),
        ("responses", "failed"),
    ],
)
@both_ways
async def test_a_reply_that_the_provider_gave_up_on_costs_what_was_counted(talk, provider, route, finish):
    for answer in (Answer("Half a reply"), Answer(), call("look", at="a")):
        provider.next(replace(answer, finish=finish, input_tokens=50, output_tokens=7))
        error = await talk.failure(route)
        assert (error.kind, error.maybe_billed) == ("passing", True)
        assert (error.usage.input_tokens, error.usage.output_tokens) == (50, 7)
        assert finish in str(error)


@every_provider
@both_ways
async def test_a_reply_that_was_cut_off_or_blocked_says_so(client, provider, route, streamed):
    own = {
        "anthropic": {"model_context_window_exceeded": "length"},
        "mistral": {"model_length": "length"},
        "gemini": {"RECITATION": "refused", "blocked prompt": "refused"},
        "google": {f"content_filter: {cause}": "refused" for cause in ("RECITATION", "PROHIBITED_CONTENT", "OTHER")},
        "bedrock": {"guardrail_intervened": "refused"},
    }
    usual = {"length": "length"} | ({} if route == "ollama" else {"refused": "refused"})
    for finish, meaning in (usual | own.get(route, {})).items():
        for answer in (Answer("As far as"), call("look", at="a")):
            provider.next(replace(answer, finish=finish))
            reply = await Talk(client, provider, streamed).ask(route)
            assert (reply.finish, reply.usage is not None) == (meaning, True), (finish, answer)


@pytest.mark.parametrize("route", ["openai", "responses"])
@both_ways
async def test_a_models_own_refusal_is_no_answer(talk, provider, route):
    provider.next(Answer(refusal="I can't help with that."))
    reply = await talk.ask(route)
    assert (reply.finish, reply.text, reply.refusal) == ("refused", "", "I can't help with that.")
    assert reply.usage


@pytest.mark.parametrize("trouble", ["bad key", "no credit", "spend limit", "region", "unverified"])
async def test_trouble_with_a_personal_key_is_not_blamed_on_the_config(talk, provider, trouble):
    provider.next(WIRES["openai"].troubles[trouble])
    error = await talk.failure("openai", api_key="sk-personal-key-42")
    assert error.kind == "lasting"
    assert "personal" in str(error)
    assert "config" not in str(error)


async def test_an_error_is_not_judged_by_the_words_that_it_quotes_from_the_request(talk, provider):
    quoted = {"metadata": {"reasons": ["spam"], "flagged_input": "insufficient credit, try again in 900s"}}
    provider.next(Failure(403, "Your input was flagged", details=quoted))
    assert (await talk.failure("openrouter")).kind == "bad_request"


async def test_each_refusal_has_its_own_next_step(talk, provider):
    safety = "Content violates usage guidelines. Failed check: SAFETY_CHECK_TYPE_BIO"
    quoting = "Invalid value in messages[3].content: "
    wrapped = "Error code: 400 - {'error': {'message': 'Your credit balance is too low'}}"
    cases = [
        (Failure(403, safety), "bad_request", "other words"),
        (Failure(400, "Content Exists Risk"), "bad_request", "other words"),
        (Failure(400, "Invalid prompt", details={"code": "invalid_prompt"}), "bad_request", "other words"),
        (Failure(400, quoting + "'I've insufficient funds on my card'"), "bad_request", "refused the request"),
        (Failure(400, quoting + '"why an invalid api key?"'), "bad_request", "refused the request"),
        (Failure(400, wrapped), "lasting", "top it up"),
        (Failure(400, "messages.0.content.1.image.source: image exceeds 5 MB maximum"), "bad_request", "smaller image"),
        (Failure(404, "No endpoints found that support image input"), "bad_request", "supports_vision = false"),
        (Failure(404, "No endpoints found matching your data policy"), "lasting", "privacy settings"),
        (Failure(500, "tools param requires --jinja flag"), "lasting", "start it with that flag"),
        (Failure(400, '"auto" tool choice requires --enable-auto-tool-choice'), "lasting", "start it with that flag"),
    ]
    for failure, kind, told in cases:
        provider.next(failure)
        error = await talk.failure("openai")
        assert (error.kind, error.maybe_billed, told in str(error)) == (kind, False, True), str(error)


async def test_a_lack_of_file_handles_is_free(talk, client, provider, monkeypatch):
    await talk.ask("openai")
    await client.close()  # so that the next call needs a new connection

    def no_handle(*args, **options):
        raise OSError(errno.EMFILE, "Too many open files")

    with monkeypatch.context() as patched:
        patched.setattr(socket.socket, "__init__", no_handle)
        error = await talk.failure("anthropic")
    assert (error.kind, error.maybe_billed, "Too many open files" in str(error)) == ("offline", False, True)


LIMITS = {"x-ratelimit-reset-requests": "120ms", "x-ratelimit-reset-tokens": "6m0s"}
LEFT = {"x-ratelimit-remaining-requests": "9", "x-ratelimit-remaining-tokens": "9"}


@pytest.mark.parametrize(
    ("headers", "message", "seconds"),
    [
        ({"retry-after-ms": "1500", "retry-after": "2"}, "", 1.5),
        ({"retry-after": "3", **LIMITS}, "Please try again in 9s.", 3),
        (LIMITS, "Please try again in 1.2s. Visit us.", 1.2),
        ({}, "Please try again in 6ms.", 0.006),
        ({}, "Please try again in 1h2m3.5s.", 3723.5),
        ({}, "Please retry in 28.3s.", 28.3),
        ({}, "Please retry after 12 seconds.", 12),
        ({}, "Please wait 2 minutes before retrying.", 120),
        (LIMITS | LEFT | {"x-ratelimit-remaining-tokens": "0"}, "", 360),
        (LIMITS | LEFT, "", 0.12),
        ({"ratelimit-reset": "30"}, "", 30),
        ({"retry-after": "nan", "x-ratelimit-reset": "9" * 400}, "Try again later.", None),
    ],
)
def test_a_wait_is_read_wherever_it_is_stated(headers, message, seconds):
    assert parse_error(429, headers, {"error": {"message": message}}).wait == pytest.approx(seconds)


def test_a_wait_may_be_stated_as_a_moment():
    later = time.time() + 3600
    date = datetime.fromtimestamp(later, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    in_the_body = {"error": {"metadata": {"headers": {"X-RateLimit-Reset": str(int(later * 1000))}}}}
    for headers, body in [({"anthropic-ratelimit-tokens-reset": date}, ""), ({}, in_the_body)]:
        assert parse_error(429, headers, body).wait == pytest.approx(3600, abs=60)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("<html><h1>502 Bad Gateway</h1></html>", ""),
        ("upstream connect error", "upstream connect error"),
        ({"detail": [{"msg": "Field required", "input": "what was asked"}]}, "Field required"),
        ({"error": {"message": "Provider returned error", "metadata": {"raw": '{"message": "Why"}'}}}, "Why"),
        ({"error": {"message": 7, "code": {"odd": [None]}}}, ""),
        (None, ""),
    ],
)
def test_the_providers_own_words_are_found_in_any_body(body, message):
    assert parse_error(400, {}, body).message == message
