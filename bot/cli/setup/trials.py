"""Tries a token or a model for real. Each trial says what it found, or raises Refusal with what to fix."""

import io
import wave
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from sqlalchemy import Connection

from bot.cli.setup.patience import MOST_SECONDS, Patience
from channels.base import Channel
from channels.errors import ChannelError, RateLimited, Unavailable
from engine.budget.job_budget import Bill, JobBudget, OpenCalls, OutOfBudget, Purpose
from engine.budget.limits import Periods
from engine.conversation.state import ConversationState
from engine.events import Event, Measured
from engine.model.catalog import Model
from engine.model.messages import ModelError, Provider, Recording, Request
from engine.model.meter import Meter
from engine.money import DOLLAR, dollars
from engine.questions import limit_name
from engine.requester import Requester
from engine.schema.limit import Limit
from engine.schema.messages import Reply
from engine.secrets import Masker
from engine.store import jobs
from engine.store.base import Store
from engine.store.journal import Journal
from engine.values import Refusal, new_id

PAYER = Requester(person="terminal:doctor", admin=True)
PURPOSE = Purpose("setup")
CAP = DOLLAR  # for all the trials of one command; a single one costs about a tenth of a cent
REPLY_TOKENS = 128  # some providers refuse a limit that leaves a reasoning model no room at all
PATIENCE_SECONDS = 90
# A server that can't take tools says so only when it is offered one.
_TOOL = {
    "type": "function",
    "function": {
        "name": "note",
        "description": "Not needed.",
        "parameters": {"type": "object", "properties": {"text": {"type": "string"}}},
    },
}


class Inconclusive(Refusal):
    """The service could not be asked, so the settings may well be right."""


class SetUpBudget(JobBudget):
    """Enters every call under the stage `setup`, so that a rehearsed chat or plan is not reported as a real one."""

    @asynccontextmanager
    async def reserve(
        self, purpose: Purpose, what: str, amount: int, seconds: float, *, own_key: bool = False
    ) -> AsyncIterator[Bill]:
        async with super().reserve(PURPOSE, what, amount, seconds, own_key=own_key) as bill:
            yield bill


async def try_channel(channel: Channel) -> str:
    try:
        return await channel.check()
    except ChannelError as error:
        kind = Inconclusive if isinstance(error, Unavailable | RateLimited) else Refusal
        raise kind(f"{str(error).rstrip('.')}.") from None
    finally:
        await channel.stop()


async def open_budget(store: Store, periods: Periods, cap: int = CAP) -> JobBudget:
    """Opens a budget for trial calls, which count against the daily and monthly limits like any others."""

    def claim(connection: Connection) -> jobs.Claim:
        job_id = new_id()
        jobs.create(connection, job_id, "conversation", None)
        held = jobs.claim(connection, jobs.find(connection, job_id), PAYER.person)
        # The job is released at once, so that a gateway never takes it over. The claim can still write.
        jobs.release(connection, held, 0, None)
        return held

    journal = Journal(store, await store.write(claim), ConversationState(), ())
    limit = Limit(scope="turn", account=f"turn:{journal.claim.id}", ceiling=cap)
    return JobBudget(journal, PAYER, lambda: limit, periods, OpenCalls())


def on_its_own(model: Model) -> Model:
    """The model with a short timeout and no fallbacks.

    Someone is waiting, and a fallback's answer would hide a failure.
    """
    seconds = min(model.settings.timeout_seconds, PATIENCE_SECONDS)
    return replace(model, settings=model.settings.model_copy(update={"timeout_seconds": seconds, "fallback": ()}))


async def try_model(
    model: Model, provider: Provider, budget: JobBudget, mask: Masker, *, patient: bool = False
) -> Reply | None:
    """Makes one tiny call, which is repeated only if `patient` and after a short rate limit.

    A model that only transcribes has no reply.
    """
    patience = Patience(provider, MOST_SECONDS if patient else 0)
    while True:
        try:
            return await _call_once(model, patience, budget, mask)
        except ModelError as error:
            if not await patience.waited():
                raise (rate_limited if patience.rate_limit else Refusal)(str(error)) from None


def rate_limited(reason: str) -> Inconclusive:
    return Inconclusive(f"Not checked. {reason} Check again later.")


async def _call_once(model: Model, provider: Provider, budget: JobBudget, mask: Masker) -> Reply | None:
    meter, replies = Meter(provider, budget, mask, retry_delays=()), []
    model = on_its_own(model)

    def keep(reply: Reply, _: Measured | None) -> list[Event]:
        replies.append(reply)
        return []

    try:
        if model.price is None:
            await meter.transcribe(Recording(model, "silence.wav", _a_second_of_silence()), 1, PURPOSE, lambda _: [])
            return None
        messages = [{"role": "user", "content": "Reply with the word ok."}]
        tools = [_TOOL] if model.calls_tools else []
        await meter.complete(Request(model, messages, min(REPLY_TOKENS, model.max_output_tokens), tools), PURPOSE, keep)
    except OutOfBudget as out:
        raise no_room(out) from None
    return replies[0]


def no_room(out: OutOfBudget) -> Refusal:
    if (scope := out.reached.limit.scope) == "turn":
        most = dollars(out.reached.limit.ceiling or 0)
        return Refusal(
            f"Not tried: one tiny call could cost about {most} or more. Check the price that the config gives."
        )
    if budget := out.reached.limit.budget:
        return Refusal(f"Not tried: the budget {budget} leaves no room.")
    return Refusal(f"Not tried: the {limit_name(scope)} limit leaves no room. Raise {scope}_usd under [limits].")


def _a_second_of_silence() -> bytes:
    with wave.open(data := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(b"\x80" * 8000)
    return data.getvalue()
