"""/skills, and the buttons under a version that is in review."""

import asyncio
from functools import partial

from sqlalchemy import Connection

from bot.actions import learning
from bot.actions import skills as actions
from bot.cards import skills as cards
from bot.cards.text import escaped, paragraphs
from bot.chat.request import DEAD_BUTTON, Effect, Request
from bot.records import outbox
from channels.errors import Misconfigured, TooLarge, Undeliverable
from channels.markdown import escape
from channels.messages import File, Outgoing
from engine.run import skill_uses
from engine.skills import library, packages, reports, review
from engine.skills.format import SKILL_FILE, decoded
from engine.skills.library import PENDING, Version
from engine.values import Refusal
from purser_common.language import gettext, phrase, translated

MOST_LISTED = 30
_WAYS = ("NAME", "review NAME [N]", "import", "edit NAME [N]", "check", "retire NAME", "rollback NAME [N]")
# These verbs show the card, so that the admin decides with the diff in view.
_AS_REVIEW = ("show", "approve", "publish", "reject")


async def skills(request: Request) -> Effect:
    verb, _, rest = " ".join(request.text.split()).partition(" ")
    verb = "review" if rest and verb.lower() in _AS_REVIEW else verb.lower()
    if verb not in ("review", "import", "edit", "check", "retire", "rollback"):
        return partial(_list, request)
    _require_reviewer(request)
    if verb == "check":
        return await _check_drafts(request)
    name, number = _name_and_number(rest)
    if verb != "import" and not name:
        raise Refusal(phrase("Name a skill, as in: {command}", command=f"skills {verb} NAME"))
    upload = await _upload(request) if verb in ("import", "edit") else None
    imported = await asyncio.to_thread(packages.read_bytes, upload) if verb == "import" and upload else None

    def effect(connection: Connection) -> Outgoing | str | None:
        by = request.requester
        if verb == "import":
            if not imported:
                raise Refusal(
                    phrase("Send a {file} or a zip with that command, or reply to one with it.", file=SKILL_FILE)
                )
            return _drafted(request, request.do(connection, actions.import_skill, imported))
        version = request.do(connection, actions.find, name, number)
        match verb:
            case "edit" if upload:
                return _drafted(request, request.do(connection, actions.edit, name, number, decoded(upload)))
            case "edit":
                return _to_edit(request, version)
            case "retire":
                return escaped(cards.decided(request.do(connection, actions.retire, name)))
            case "rollback":
                return escaped(cards.decided(request.do(connection, actions.roll_back, name, number)))
        card = cards.for_review(review.dossier(connection, by, version.name, version.number), request.services)
        outbox.put(connection, request.address, card, cards.slot(version) + request.key)
        return None

    return effect


async def pressed(request: Request, argument: str) -> Effect:
    """Handles a button on a review card. The payload has the version's job id, since a name can be too long."""
    _require_reviewer(request)
    choice, _, job_id = argument.partition(":")
    if choice == "retry":
        return await _check_drafts(request)

    def effect(connection: Connection) -> Outgoing | str:
        version = next((v for v in library.listed(connection, request.requester) if v.job_id == job_id), None)
        if version is None or choice not in ("publish", "edit", "reject"):
            raise Refusal(DEAD_BUTTON)
        if choice == "edit":
            return _to_edit(request, version)
        if choice == "publish":
            version = request.do(connection, actions.publish, version.name, version.number)
        else:
            version = request.do(connection, actions.reject, version.name, version.number)
        if version.state == "published":
            return gettext("{skill} is published.", skill=version.label)
        return gettext("{skill} is rejected.", skill=version.label)

    return effect


async def _check_drafts(request: Request) -> Effect:
    """Starts a pass before the message counts as handled. The key makes a repeat after a crash resume that pass."""
    gateway = request.gateway
    requested = await learning.start(
        gateway.config, gateway.services, request.requester, drafting=False, key=request.key
    )
    if requested.task is None:
        outcome = await requested.outcome()
        return lambda _: escaped(outcome)
    gateway.in_background(learning.report_in_chat(gateway.services, requested, request.address))
    return lambda _: gettext("The drafts' reports are being made.")


def _list(request: Request, connection: Connection) -> str:
    by = request.requester
    by = by if by.private else by.model_copy(update={"admin": False})  # a draft may still hold private details
    name = None if request.text.lower() in ("", "list", "help") else library.get(connection, by, request.text).name
    found = [row for row in skill_uses.figures(connection, by, name) if name or row[0].state in (*PENDING, "published")]
    safety = reports.safety_results(connection, by)
    return paragraphs(
        translated(cards.UNDER_WAY) if learning.under_way(request.gateway.within(connection), by) else None,
        *(cards.one_version(v, figures, safety.get((v.name, v.number))) for v, figures in found[:MOST_LISTED]),
        gettext("… and {count} more.", count=len(found) - MOST_LISTED) if found[MOST_LISTED:] else None,
        None
        if found
        else gettext("There are no skills yet. They are learnt from runs that people accept, or imported."),
        gettext("Use {ways}.", ways=", ".join(request.command(f"skills {way}") for way in _WAYS)) if by.admin else None,
    )


def _require_reviewer(request: Request) -> None:
    request.requester.require_admin()
    if not request.requester.private:
        raise Refusal(phrase("Skills are reviewed in a private chat, since a draft may hold someone's details."))


def _name_and_number(text: str) -> tuple[str, int | None]:
    name, number, *_ = [*text.split(), "", ""]
    if not (digits := number.lower().removeprefix("v")).isdecimal() and number:
        raise Refusal(phrase("A version is a number, such as 2."))
    return name, int(digits[:9]) if number else None


async def _upload(request: Request) -> bytes | None:
    incoming = request.incoming
    if not (files := incoming.files or (incoming.quoted.files if incoming.quoted else ())):
        return None
    if len(files) > 1:
        raise Refusal(phrase("Send one file: a {file}, or a zip of the skill's folder.", file=SKILL_FILE))
    try:
        async with request.services.toolbox.capacity.share(request.requester.person).turn("uploads"):
            return await request.channel.download(files[0], packages.MOST_BYTES)
    except TooLarge:
        raise packages.too_many_bytes(phrase("That file")) from None
    except (Undeliverable, Misconfigured) as error:
        raise Refusal(phrase("Can't download that file: {error}.", error=error)) from None


def _to_edit(request: Request, version: Version) -> Outgoing:
    workspaces, command = request.services.workspaces, request.command(f"skills edit {version.name} {version.number}")
    copy = workspaces.store(version.job_id, SKILL_FILE, request.services.mask(version.text).encode())
    return Outgoing(
        markdown=gettext("Change this file, and send it back with {command}.", command=command),
        files=(File(name=copy.name, path=workspaces.path(copy)),),
    )


def _drafted(request: Request, version: Version) -> str:
    return gettext(
        "{skill} is a draft. It needs new reports: {command} makes them.",
        skill=escape(version.label),
        command=request.command("skills check"),
    )
