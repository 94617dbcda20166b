"""What the chat agent is told at the start of a turn."""

from collections.abc import Sequence
from datetime import datetime, timedelta, timezone

from sqlalchemy import Connection

from engine.agent.view import as_data
from engine.conversation.state import THREAD, ConversationState, Turn
from engine.events import Condensed, Event, Heard, Prompted
from engine.memory import curated
from engine.memory.prompt import as_curated, as_recalled
from engine.prompts import instructions
from engine.requester import Requester
from engine.run import briefs
from engine.schema.source import Source
from engine.services import Services
from engine.values import shortened

LONGEST_REPORT = 16_000


def opening(
    connection: Connection, services: Services, state: ConversationState, turn: Turn, notes: Sequence[str]
) -> list[Event]:
    """The events that open a turn. Memory is read only here, and the stored prompt then holds for the whole turn."""
    thread = state.thread
    # Locked, so that an erasure is either seen here or is later than this prompt, which the next turn goes by.
    memory = curated.read_locked(connection, curated.owner_of(turn.speaker))
    forgotten = bool(thread.task) and thread.task[0].opening.at <= memory.forgotten_at
    # What the gateway recalled for an earlier message need not be paid for twice.
    shown = [] if forgotten else thread.visible
    recalled = [text for text in turn.recalled if not any(f"\n- {text}\n" in e.text for e in shown if not e.reply)]
    reports = [
        as_data(
            f"run {report.run_id} posted this, for: {shortened(report.objective, 200)}", report.outcome[:LONGEST_REPORT]
        )
        for report in state.reports
        if report.at > memory.forgotten_at
    ]
    sources = [*(source for heard in turn.heard for source in heard.sources), *(turn.pages or ())]
    voices = [heard.voice for heard in turn.heard if heard.voice and heard.voice.about]
    sources += [Source(name=f"a voice note in {voice.about}", text=state.transcripts[voice.path]) for voice in voices]
    system = _system(services, turn.speaker, notes, memory)
    parts = [as_recalled(recalled), *reports, *briefs.sources(sources), _setting(services, turn), asked(state, turn)]
    prompt = Prompted(
        thread=THREAD,
        system=system if system != thread.system else None,
        text="\n\n".join(filter(None, parts)),
        images=briefs.images(sources),
    )
    return [prompt, Condensed(thread=THREAD, dropped=len(thread.visible), summary="")] if forgotten else [prompt]


def asked(state: ConversationState, turn: Turn) -> str:
    """The messages that the turn answers, as one text."""
    return "\n\n".join(words_of(state, heard) for heard in turn.heard)


def words_of(state: ConversationState, heard: Heard) -> str:
    transcript = state.transcripts.get(heard.voice.path) if heard.voice and not heard.voice.about else None
    said = "\n".join(filter(None, (heard.text, transcript and f"(voice note) {transcript}"))) or "(no text)"
    return said if heard.speaker.private else f"{shortened(heard.speaker.label, 60)}: {said}"


def _setting(services: Services, turn: Turn) -> str:
    """The time goes beside the message. In the system prompt it would spoil the provider's cache every minute."""
    own = turn.heard[-1].zone
    zone = timezone(timedelta(seconds=own[1]), own[0]) if own else services.periods.zone
    now = f"{datetime.fromtimestamp(services.clock(), zone):%A %Y-%m-%d %H:%M} in {zone}"
    return f"[{now}]" if turn.addressed else f"[{now}. This doesn't mention you: stay silent unless it is for you.]"


def _system(services: Services, speaker: Requester, notes: Sequence[str], memory: curated.Memory) -> str:
    # What changes least comes first, so that a provider's cache keeps as much as it can.
    lines = [
        instructions("chat"),
        instructions("data"),
        services.settings.chat.context,
        *notes,
        "" if speaker.private else "This is a group. Each message begins with its speaker's name.",
        services.mask(as_curated(memory.files)),
    ]
    return "\n".join(filter(None, lines)).strip()
