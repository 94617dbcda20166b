"""Starting, stopping, steering and looking at runs."""

import re
from functools import partial

from sqlalchemy import Connection

from bot.actions import runs
from bot.cards import answers, evidence
from bot.cards import run as cards
from bot.cards.run import card_slot
from bot.cards.text import lines, paragraphs, quoted
from bot.chat import attachments
from bot.chat.commands import feedback
from bot.chat.commands.earlier_files import sent_before
from bot.chat.request import Effect, Request
from bot.records import chats, outbox, people
from channels.messages import Form, Outgoing
from engine.blueprints import library
from engine.budget.usage import by_model, spending
from engine.conversation import lifecycle as conversations
from engine.conversation.state import ConversationState
from engine.run import lifecycle, listing
from engine.run.lifecycle import Order
from engine.run.listing import Run
from engine.run.starting import PreparedRun
from engine.run.state import RunState
from engine.values import Refusal, id_for
from purser_common.language import gettext, ngettext, phrase

MOST_LISTED = 10
NOTHING_RUNNING = phrase("Nothing is running here.")


async def start(request: Request) -> Effect:
    if not request.text:
        # Translators: an example of an objective, after a command.
        return await _ask_for_objective(request, "run", gettext("compare X and Y"))
    return await _start(request)


async def quick(request: Request) -> Effect:
    if not request.text:
        # Translators: an example of an objective, after a command.
        return await _ask_for_objective(request, "quick", gettext("translate this into French"))
    blueprint = await request.services.store.read(partial(library.named, name=library.QUICK))
    return await _start(request, blueprint.id, direct=True)


async def _ask_for_objective(request: Request, command: str, example: str) -> Effect:
    # Translators: a form's title, and the label of its field. Each has at most 45 characters.
    title, label = gettext("Start a run"), gettext("What do you want done?")
    form = Form(command=command, title=title, label=label)
    if await request.gateway.cue(request.incoming, form):
        return lambda _: None
    return lambda _: gettext(
        "Say what you want done, as in {command}.", command=request.command(f"{command} {example}")
    )


async def _start(request: Request, blueprint_id: str | None = None, *, direct: bool = False) -> Effect:
    if re.match(r"(--|—)cap\b", request.text):  # phones turn two hyphens into a dash
        return lambda _: gettext(
            "Nothing was started. Here, a run's cap comes from its blueprint; {command} lists them.",
            command=request.command("use"),
        )
    lifecycle.require_short(request.services, request.text)
    run_id = id_for(request.key)
    on_a_card = request.replied_to is not None and request.replied_to.slot == card_slot(request.replied_to.job_id)
    sources = await attachments.sources(request, run_id, with_quoted=not on_a_card)
    sources = sources or await sent_before(request, run_id)
    order = Order(request.text, request.requester, run_id, blueprint_id, sources, direct=direct)
    return partial(_start_here, request, PreparedRun(order))


async def again(request: Request, run_id: str) -> Effect:
    return partial(_start_here, request, await runs.prepare_again(request.services, request.requester, run_id))


def _start_here(request: Request, ready: PreparedRun, connection: Connection) -> None:
    request.do(connection, runs.start, ready, request.address)


async def stop(request: Request) -> Effect:
    def effect(connection: Connection) -> str | None:
        if request.text and request.text.lower() != "all":
            stop_run(request, runs.visible(connection, request.text, request.requester).id, connection)
            return None
        was_revising, outcome = feedback.stop_waiting(request, connection), _stop_here(request, connection)
        return None if was_revising and outcome == NOTHING_RUNNING else outcome  # The revision's question says so.

    return effect


def stop_run(request: Request, run_id: str, connection: Connection) -> None:
    """There is no reply, because the run's finish line says that it was stopped."""
    request.do(connection, runs.stop, run_id)


def has_own_work_here(request: Request, connection: Connection) -> bool:
    """Whether the sender has an unfinished run or turn in this conversation."""
    person = request.requester.person
    if any(run.person == person for run in _live_here(request, connection, only_this_conversation=True)):
        return True
    conversation_id = chats.conversation(connection, request.address)
    pending = ConversationState.load(connection, conversation_id).unanswered if conversation_id else []
    return bool(pending) and pending[0].speaker.person == person


def stop_own_work(request: Request, connection: Connection) -> str | None:
    """Checks again in the transaction: an admin whose own work has just ended would otherwise stop other people's."""
    return _stop_here(request, connection) if has_own_work_here(request, connection) else NOTHING_RUNNING


def _stop_here(request: Request, connection: Connection) -> str | None:
    if request.incoming.quoted and not request.quotes_its_thread:
        return _stop_quoted(request, connection)
    lifecycle.lock_to_stop(connection, _preferring_own(request, _live_here(request, connection)))
    live = _live_here(request, connection)  # again, since one may have ended before it was locked
    conversation_id = chats.conversation(connection, request.address)
    talking = conversation_id and conversations.stop(connection, conversation_id, request.requester)
    if talking and not any(run.person == request.requester.person for run in live):
        return gettext("Stopped.")
    for run in _preferring_own(request, live):
        stop_run(request, run.id, connection)
    return None if live else NOTHING_RUNNING


def _stop_quoted(request: Request, connection: Connection) -> str | None:
    """A reply stops only the job that the quoted message belongs to, and nothing if that job is not known."""
    if run := _quoted_run(request, connection):
        stop_run(request, run.id, connection)
        return None
    if request.replied_to and conversations.stop(connection, request.replied_to.job_id, request.requester):
        return gettext("Stopped.")
    return gettext(
        "Nothing was stopped, because I can't tell which run that message belongs to. Press Stop on the "
        "run's card, or send {command} without replying, to stop all of yours here.",
        command=request.command("stop"),
    )


async def stop_pressed(request: Request, run_id: str) -> Effect:
    def effect(connection: Connection) -> str:
        stop_run(request, run_id, connection)
        return gettext("Stopped.")

    return effect


async def steer(request: Request) -> Effect:
    def effect(connection: Connection) -> str:
        if not request.text:
            return gettext("Say what to change, as in {command}.", command=request.command("steer leave out 2019"))
        if not (live := _preferring_own(request, _live_here(request, connection))):
            return NOTHING_RUNNING
        return steer_run(request, live[0].id, connection)

    return effect


def steer_run(request: Request, run_id: str, connection: Connection) -> str:
    request.do(connection, runs.steer, run_id, request.text)
    return gettext("Noted. The next steps of {run} will see it.", run=f"`{run_id}`")


async def status(request: Request) -> Effect:
    if request.text:
        return await details(request, request.text)

    def effect(connection: Connection) -> str:
        live = _listed(request, connection, live=True)
        blueprint = library.current(connection, chats.blueprint_id(connection, request.address))
        heading = ngettext("{count} unfinished run", "{count} unfinished runs", len(live))
        return paragraphs(
            lines(f"**{heading}**", _shown(request, connection, live)) if live else gettext("Nothing is running."),
            gettext("Runs here use the blueprint {blueprint}.", blueprint=quoted(blueprint.name)),
        )

    return effect


async def recent(request: Request) -> Effect:
    return lambda connection: (
        _shown(request, connection, _listed(request, connection)) or gettext("There are no runs yet.")
    )


async def details(request: Request, run_id: str) -> Effect:
    def effect(connection: Connection) -> Outgoing:
        run = runs.visible(connection, run_id, request.requester)
        state, stages = RunState.load(connection, run.id), spending(connection, "stage", job_id=run.id)
        return Outgoing(markdown=cards.details(run, state, stages, by_model(connection, run.id)))

    return effect


async def parts(request: Request, run_id: str, *, verified: bool = True) -> Effect:
    def effect(connection: Connection) -> None:
        run = runs.visible(connection, run_id, request.requester)
        shown = answers.verified_parts if verified else answers.unverified_parts
        for part in shown(run, _work_of(connection, run), request.services.workspaces):
            outbox.put(connection, request.address, part)

    return effect


async def sources(request: Request, run_id: str) -> Effect:
    def effect(connection: Connection) -> Outgoing:
        state = _work_of(connection, runs.visible(connection, run_id, request.requester))
        return Outgoing(markdown=evidence.sources(state.findings))

    return effect


def _work_of(connection: Connection, run: Run) -> RunState:
    if (state := RunState.load(connection, run.id)).pruned:
        raise Refusal(phrase("That run's work is no longer kept."), code="run_pruned", run=run.id)
    return state


def _listed(request: Request, connection: Connection, *, live: bool = False) -> list[Run]:
    """Returns the newest runs that the sender may see here. With `live`, all the unfinished ones."""
    requester = request.requester
    whose = (
        {"place": requester.place} if not requester.private else {} if requester.admin else {"person": requester.person}
    )
    return listing.search(connection, live=live, limit=None if live else MOST_LISTED, **whose)


def _shown(request: Request, connection: Connection, found: list[Run]) -> str:
    def line(run: Run) -> str:
        if run.person == request.requester.person:
            return cards.one_line(run)
        return f"{cards.one_line(run)} · {quoted(people.find(connection, run.person).name or run.person, 40)}"

    older = len(found) - MOST_LISTED
    return lines(*map(line, found[:MOST_LISTED]), gettext("… and {count} more.", count=older) if older > 0 else None)


def _live_here(request: Request, connection: Connection, *, only_this_conversation: bool = False) -> list[Run]:
    """Returns the unfinished runs that a message may mean.

    That is the run whose message it quotes, or else the runs of this conversation. A message to the chat as a whole
    also means the sender's own runs in the chat's threads.
    """
    live = listing.search(connection, live=True, place=request.requester.place)
    quoted_run = _quoted_run(request, connection)
    pointed_at = quoted_run.id if quoted_run else None
    # In a thread under a card, every message replies to that card, whichever run it means.
    if pointed_at and not request.quotes_its_thread:
        return [run for run in live if run.id == pointed_at]
    conversation_id = chats.conversation(connection, request.address)

    def is_here(run: Run) -> bool:
        if run.id == pointed_at or (conversation_id and run.conversation_id == conversation_id):
            return True
        card = outbox.in_slot(connection, card_slot(run.id))  # The card stays here after /new.
        return card is not None and card.address.key == request.address.key

    whole_chat = request.at_top_level and not only_this_conversation
    return [run for run in live if is_here(run) or (whole_chat and run.person == request.requester.person)]


def _quoted_run(request: Request, connection: Connection) -> Run | None:
    return listing.find(connection, request.replied_to.job_id) if request.replied_to else None


def _preferring_own(request: Request, live: list[Run]) -> list[Run]:
    return [run for run in live if run.person == request.requester.person] or live
