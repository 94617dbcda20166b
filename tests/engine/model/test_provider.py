import asyncio
import copy
import json
import socket
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from engine.model.catalog import Catalog, ModelSettings
from engine.model.messages import ModelError, Recording, Request
from engine.model.provider import LiteLlm
from engine.schema.blueprint import Stage
from engine.schema.messages import Usage
from tests.fakes.provider import API_KEY, Answer, Failure, Gate, call, together

OPENAI, ANTHROPIC, GEMINI = "openai/fake", "anthropic/claude-sonnet-4-5", "gemini/gemini-2.5-flash"
HELLO = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": "look", "description": "Looks", "parameters": {"type": "object"}}}]
HEADERS = {"X-Purser-Run": "r1", "X-Purser-Node": "n1", "X-Purser-Stage": "execute"}


def model_of(settings):
    return Catalog({"default": ModelSettings(**settings)})["default"]


def asking(provider, name=OPENAI, streamed=False, **settings):
    on_text = (lambda text: None) if streamed else None
    return Request(model_of(provider.settings(name, **settings)), HELLO, 100, headers=HEADERS, on_text=on_text)


def ways(*names):
    cases = [
        pytest.param(name, streamed, id=f"{name.partition('/')[0]}{'-streamed' * streamed}")
        for name in names
        for streamed in (False, True)
    ]
    return pytest.mark.parametrize(("name", "streamed"), cases)


every_way = ways(OPENAI, ANTHROPIC, GEMINI)
every_route = pytest.mark.parametrize("name", [OPENAI, ANTHROPIC, GEMINI])


async def failure_of(client, request):
    with pytest.raises(ModelError) as caught:
        await client.complete(request)
    return caught.value


@every_way
async def test_a_call_is_one_request_with_our_headers_key_and_limit(client, provider, name, streamed):
    provider.next(Answer("Good day to you", input_tokens=50, output_tokens=7))
    reply = await client.complete(asking(provider, name, streamed))
    assert (reply.text, reply.finish) == ("Good day to you", "stop")
    assert reply.usage == Usage(input_tokens=50, output_tokens=7)
    [seen] = provider.requests
    assert (seen.run, seen.node, seen.stage, seen.key, seen.max_tokens) == ("r1", "n1", "execute", API_KEY, 100)


@every_way
async def test_only_statuses_that_are_certainly_unbilled_are_free(client, provider, name, streamed):
    lasting = dict.fromkeys((401, 402, 403, 404), ("lasting", False))
    lasting |= dict.fromkeys((400, 409, 422), ("bad_request", False))
    unbilled = dict.fromkeys((429, 503, 529), ("passing", False))
    doubtful = dict.fromkeys((408, 500, 502, 504), ("passing", True))
    expected, found = {**lasting, **unbilled, **doubtful, 413: ("too_long", False)}, {}
    for status in expected:
        provider.next(Failure(status))
        error = await failure_of(client, asking(provider, name, streamed))
        found[status] = (error.kind, error.maybe_billed)
    assert found == expected
    assert len(provider.requests) == len(expected)


@every_way
async def test_a_broken_reply_may_have_been_billed(client, provider, name, streamed):
    for number, breaks in enumerate(("hang up", "end", "error"), 1):
        provider.next(Answer("Half a reply", breaks=breaks))
        error = await failure_of(client, asking(provider, name, streamed))
        assert (error.kind, error.maybe_billed, len(provider.requests)) == ("passing", True, number), breaks


@every_way
async def test_a_200_that_is_no_reply_may_have_been_billed(client, provider, name, streamed):
    provider.next(Failure(200, "Invalid request upstream"))
    assert (await failure_of(client, asking(provider, name, streamed))).maybe_billed


async def test_a_burst_of_chunks_lets_other_work_run(client, provider):
    turns, seen_at = 0, []

    async def other_work():
        nonlocal turns
        while True:
            turns += 1
            await asyncio.sleep(0)

    provider.next("word " * 60)
    other = asyncio.create_task(other_work())
    await client.complete(replace(asking(provider, "openai/fake", True), on_text=lambda _: seen_at.append(turns)))
    other.cancel()
    assert max(map(seen_at.count, seen_at)) <= 10 < len(seen_at)


@every_way
async def test_missing_usage_is_neither_zero_nor_an_estimate(client, provider, name, streamed):
    provider.next(Answer("No counts here", usage=False))
    reply = await client.complete(asking(provider, name, streamed))
    assert (reply.text, reply.usage) == ("No counts here", None)


@every_way
async def test_no_connection_is_free(client, provider, name, streamed):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unused.getsockname()[1]}"
        error = await failure_of(client, asking(provider, name, streamed, api_base=address))
    assert (error.kind, error.maybe_billed) == ("offline", False)
    assert "api_base under [models.default]" in str(error)


@every_route
async def test_a_time_out_may_have_been_billed(client, provider, name):
    await client.complete(asking(provider, name))  # so that the route is loaded
    provider.hold()
    error = await failure_of(client, asking(provider, name, timeout_seconds=0.3))
    assert error.maybe_billed
    assert "timeout_seconds" in str(error)


@every_way
async def test_cancelling_closes_the_connection(client, provider, name, streamed):
    gate, begun = Gate(), asyncio.Event()
    provider.next(Answer("Never finished", **{"midway" if streamed else "gate": gate}))
    request = replace(asking(provider, name), on_text=(lambda text: begun.set()) if streamed else None)
    task = asyncio.create_task(client.complete(request))
    await (begun if streamed else gate.reached).wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await asyncio.wait_for(provider.requests[0].dropped.wait(), 30)


@every_route
async def test_a_stream_gives_the_text_so_far(client, provider, name):
    gate, drafts = Gate(), asyncio.Queue()
    provider.next(Answer("One two", midway=gate))
    task = asyncio.create_task(client.complete(replace(asking(provider, name), on_text=drafts.put_nowait)))
    assert await drafts.get() == "One"
    gate.open()
    assert await drafts.get() == (await task).text == "One two"


@every_way
async def test_retry_after_is_read(client, provider, name, streamed):
    for status, header, seconds in [(429, "7", 7), (503, "Wed, 21 Oct 2015 07:28:00 GMT", 0), (429, "soon", None)]:
        provider.next(Failure(status, headers={"Retry-After": header}))
        assert (await failure_of(client, asking(provider, name, streamed))).retry_after == seconds


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (OPENAI, "This model's maximum context length is 8192 tokens. However, you sent 9000."),
        (OPENAI, "the request exceeds the available context size, try increasing it"),
        (ANTHROPIC, "prompt is too long: 210000 tokens > 200000 maximum"),
        (GEMINI, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
    ],
)
async def test_a_full_context_window_is_recognised(client, provider, name, message):
    provider.next(Failure(400, message))
    error = await failure_of(client, asking(provider, name))
    assert (error.kind, error.maybe_billed) == ("too_long", False)


@pytest.mark.parametrize(("status", "message"), [(429, "insufficient_quota"), (400, "Your credit balance is too low")])
async def test_an_empty_account_is_not_worth_retrying(client, provider, status, message):
    provider.next(Failure(status, message))
    error = await failure_of(client, asking(provider))
    assert error.kind == "lasting"
    assert "out of credit" in str(error)


async def test_a_failure_is_not_judged_by_one_that_the_caller_is_handling(client, provider):
    provider.next(Failure(400, "maximum context length"), Failure(200))
    try:
        await client.complete(asking(provider))
    except ModelError:
        assert (await failure_of(client, asking(provider))).maybe_billed
    assert len(provider.requests) == 2


async def test_a_request_that_cannot_be_made_is_free_and_says_why(client, provider):
    error = await failure_of(client, replace(asking(provider, "openai/gpt-5"), temperature=0.2))
    assert (error.kind, error.maybe_billed, provider.requests) == ("lasting", False, [])
    assert "temperature" in str(error)


@every_route
async def test_a_personal_key_is_the_one_sent_and_is_never_quoted(client, provider, name):
    provider.next("Shared", Failure(400, "Bad field for key sk-personal-key-42, sorry"), "Shared again")
    await client.complete(asking(provider, name))
    error = await failure_of(client, replace(asking(provider, name), api_key="sk-personal-key-42"))
    await client.complete(asking(provider, name))
    assert [seen.key for seen in provider.requests] == [API_KEY, "sk-personal-key-42", API_KEY]
    assert "(Bad field for key " in str(error)
    assert "personal-key" not in str(error)


@pytest.mark.parametrize("name", [OPENAI, "gpt-4o", "litellm_proxy/x", "cerebras/x", "moonshot/x", "deepinfra/x"])
async def test_the_key_for_openai_goes_to_no_other_host(client, provider, monkeypatch, name):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-alone")
    await client.complete(asking(provider, name, api_key=None))
    assert "sk-for-openai-alone" not in json.dumps(provider.requests[0].headers)


@pytest.mark.parametrize("name", ["openai/gpt-4o", "gpt-4o", ANTHROPIC, "cerebras/x"])
async def test_a_providers_usual_variable_is_used_and_missed(client, provider, monkeypatch, name):
    prefix = name.partition("/")[0].upper() if "/" in name else "OPENAI"
    settings = provider.settings(name, api_key=None)
    monkeypatch.setenv(f"{prefix}_BASE_URL" if prefix == "OPENAI" else f"{prefix}_API_BASE", settings.pop("api_base"))
    monkeypatch.setenv(f"{prefix}_API_KEY", "sk-from-the-environment")
    request = Request(model_of(settings), HELLO, 100)
    await client.complete(request)
    assert provider.requests[0].key == "sk-from-the-environment"

    monkeypatch.delenv(f"{prefix}_API_KEY")
    monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
    provider.next(Failure(401))
    error = await failure_of(client, request)
    assert (error.kind, error.maybe_billed) == ("lasting", False)
    assert "api_key under [models.default] in the config, and restart" in str(error)


@ways(OPENAI, ANTHROPIC)
async def test_parallel_calls_and_their_reasoning_go_back_as_they_came(client, provider, name, streamed):
    provider.next(replace(together(call("look", at="a"), call("look", at="b")), thinking="Both, then"))
    request = replace(asking(provider, name, streamed), tools=TOOLS, reasoning_effort="low", max_tokens=2000)
    reply = await client.complete(request)
    assert [json.loads(one.arguments) for one in reply.calls] == [{"at": "a"}, {"at": "b"}]

    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}} for c in reply.calls
    ]
    said = {"role": "assistant", "content": None, "tool_calls": calls, **reply.opaque}
    results = [{"role": "tool", "tool_call_id": one.id, "content": "Seen"} for one in reply.calls]
    await client.complete(replace(request, messages=[*HELLO, said, *results], prompt_cache=True))
    seen = provider.requests[1]
    [echoed] = [message for message in seen.messages if message["role"] == "assistant"]
    assert seen.max_tokens == 2000
    if name == ANTHROPIC:
        assert echoed["content"][0]["thinking"] == "Both, then"
        assert "cache_control" in seen.messages[-1]["content"][-1]
    else:
        assert echoed["reasoning_content"] == "Both, then"


async def test_a_call_without_its_result_is_refused_by_the_provider(client, provider):
    calls = [{"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}}]
    history = [*HELLO, {"role": "assistant", "content": None, "tool_calls": calls}, HELLO[1]]
    error = await failure_of(client, replace(asking(provider), messages=history, tools=TOOLS))
    assert "(the call c1 has no result)" in str(error)


@every_way
async def test_a_reply_that_was_cut_off_or_blocked_says_so(client, provider, name, streamed):
    for finish in ("length", "refused"):
        provider.next(Answer("As far as", finish=finish))
        assert (await client.complete(asking(provider, name, streamed))).finish == finish


@pytest.mark.parametrize(("name", "wanted", "marks"), [(ANTHROPIC, True, 2), (ANTHROPIC, False, 0), (OPENAI, True, 0)])
async def test_cache_marks_go_only_where_they_are_needed(client, provider, name, wanted, marks):
    before = copy.deepcopy(HELLO)
    await client.complete(replace(asking(provider, name), prompt_cache=wanted))
    assert json.dumps(provider.requests[0].body).count("cache_control") == marks
    assert before == HELLO


@ways(ANTHROPIC)
async def test_cached_tokens_are_part_of_the_input(client, provider, name, streamed):
    counts = {"input_tokens": 1300, "output_tokens": 9, "cache_read_tokens": 1000, "cache_write_tokens": 200}
    provider.next(Answer("Cheap now", **counts))
    assert (await client.complete(asking(provider, name, streamed))).usage == Usage(**counts)


async def test_half_a_surrogate_pair_does_not_make_a_reply_unstorable(client, provider):
    provider.next(Answer("a\ud83d", calls=(("look", "{}"),), thinking="b\ud83d"))
    reply = await client.complete(asking(provider))
    assert json.loads(reply.model_dump_json())["opaque"] == {"reasoning_content": "b?"}


@ways("ollama_chat/local", "openai/responses/gpt-5.4")
async def test_other_routes_make_one_request_and_count_an_unreadable_reply(client, provider, name, streamed):
    paths = []

    async def nonsense(request):
        paths.append(request.path)
        return web.Response(text="nonsense")

    async with RawTestServer(nonsense, host="127.0.0.1") as server:
        error = await failure_of(client, asking(provider, name, streamed, api_base=f"http://127.0.0.1:{server.port}"))
    assert (error.maybe_billed, len(paths)) == (True, 1)


async def test_a_recording_is_transcribed_in_one_request(client, provider):
    recording = Recording(model_of(provider.voice_settings()), "voice.ogg", b"OggS", HEADERS)
    provider.next(Answer("Buy milk", seconds=12), Failure(500), Failure(429))
    transcript = await client.transcribe(recording)
    assert (transcript.text, transcript.seconds) == ("Buy milk", 12)
    assert (provider.requests[0].body["file"], provider.requests[0].key) == (b"OggS", API_KEY)
    for maybe_billed in (True, False):
        with pytest.raises(ModelError) as caught:
            await client.transcribe(recording)
        assert caught.value.maybe_billed == maybe_billed
    assert len(provider.requests) == 3


@every_route
async def test_it_works_again_after_closing(client, provider, name):
    await client.complete(asking(provider, name))
    await client.close()
    assert (await client.complete(asking(provider, name))).text == "Output of n1"


@every_way
async def test_a_call_leaves_no_worker_for_another_event_loop_to_abandon(client, provider, name, streamed):
    await client.complete(asking(provider, name, streamed))
    await client.complete(asking(provider, name, streamed))  # by now, whatever the first one set off has started
    assert not [task for task in asyncio.all_tasks() if "LoggingWorker" in repr(task)]


@every_way
async def test_a_call_outlives_a_client_in_another_event_loop(client, provider, name, streamed):
    async def call_and_close():
        reply = await (other := LiteLlm()).complete(asking(provider, name, streamed))
        await other.close()
        return reply

    provider.next(Answer("Still here", gate=(gate := Gate())))
    held = asyncio.create_task(client.complete(asking(provider, name, streamed)))
    await gate.reached.wait()
    assert (await asyncio.to_thread(asyncio.run, call_and_close())).text == "Output of n1"
    gate.open()
    assert (await held).text == "Still here"


@pytest.mark.parametrize(
    ("name", "stage", "keys"),
    [
        ("openai/gpt-5", {"temperature": 0.2}, {"temperature"}),
        ("openai/gpt-4o-mini", {"temperature": 0.2}, set()),
        ("openai/gpt-4o-mini", {"temperature": 0.2, "reasoning_effort": "low"}, {"reasoning_effort"}),
        ("anthropic/claude-sonnet-5-5", {"temperature": 0.2}, {"temperature"}),
        (ANTHROPIC, {"reasoning_effort": "high", "max_tokens": 500}, {"reasoning_effort"}),
        (ANTHROPIC, {"reasoning_effort": "high", "max_tokens": 8000}, set()),
        (ANTHROPIC, {"reasoning_effort": "low", "temperature": 0.2}, {"temperature"}),
        (OPENAI, {"reasoning_effort": "high", "temperature": 0.2}, set()),
    ],
)
async def test_objections_name_the_settings_that_a_model_would_refuse(client, provider, name, stage, keys):
    assert set(client.objections(model_of(provider.settings(name)), Stage(**stage))) == keys


@pytest.mark.parametrize(
    ("said", "remedy"),
    [
        ("max_tokens is too large: 8000", "set max_output_tokens"),
        ("gemma does not support tools", "set supports_tools = false"),
        ("This response_format type is unavailable", "check the settings"),
    ],
)
async def test_a_refused_request_names_the_key_to_set(client, provider, said, remedy):
    provider.next(Failure(400, said))
    error = await failure_of(client, asking(provider))
    assert (error.kind, error.maybe_billed) == ("bad_request", False)
    assert str(error).endswith(f"({said}); {remedy} under [models.default].")


async def test_reasoning_that_opens_a_reply_is_not_part_of_it(client, provider):
    provider.next("<think>let me see</think> A <think> tag", Answer("<think>let me", finish="length"))
    shown = []
    reply = await client.complete(replace(asking(provider), on_text=shown.append))
    assert (reply.text, shown) == ("A <think> tag", ["A", "A <think>", "A <think> tag"])
    assert (await client.complete(asking(provider))).text == ""
