"""The chat commands that set up a conversation: `new`, `use` for its blueprint, and `model`."""

from sqlalchemy import Connection

from bot.actions import blueprints, models
from bot.cards import names
from bot.cards.text import lines, quoted
from bot.chat.request import Effect, Request
from bot.records import chats
from channels.messages import Address
from engine.blueprints.library import Revision
from engine.conversation import model_choice
from engine.model.catalog import Model
from engine.money import DOLLAR, dollars
from purser_common.language import gettext


async def new(request: Request) -> Effect:
    def effect(connection: Connection) -> str:
        chats.begin(connection, request.address)
        return gettext("This is a new conversation. Runs that are under way go on.")

    return effect


async def use(request: Request) -> Effect:
    def effect(connection: Connection) -> str:
        if request.text:
            chosen = request.do(connection, blueprints.choose, _scope(request), request.text)
            if _is_for_everyone(request):
                return gettext("Everyone's runs in this chat now use {blueprint}", blueprint=_described(chosen))
            return gettext("Runs here now use {blueprint}", blueprint=_described(chosen))
        current = request.do(connection, blueprints.in_use, request.address)
        return lines(
            gettext("Choose one with {command}:", command=request.command("use NAME")),
            *(
                _choice(_described(found), in_use=found.id == current.id)
                for found in request.do(connection, blueprints.listed)
            ),
        )

    return effect


async def model(request: Request) -> Effect:
    def effect(connection: Connection) -> str:
        if request.text:
            chosen = request.do(connection, models.choose, _scope(request), request.text)
            return lines(
                gettext("I now answer here for everyone with {model}.", model=_priced(chosen))
                if _is_for_everyone(request)
                else gettext("I now answer here with {model}.", model=_priced(chosen)),
                gettext("Runs keep their blueprint's models."),
            )
        current = request.do(connection, models.in_use, request.address)
        return lines(
            gettext("Choose the one that answers here with {command}:", command=request.command("model NAME")),
            *(
                _choice(_priced(found), in_use=found.name == current)
                for found in model_choice.offered(request.services)
            ),
        )

    return effect


def _scope(request: Request) -> Address:
    """A choice holds for the thread that it is made in, or else for the whole chat."""
    return chats.whole_chat(request.address) if request.at_top_level else request.address


def _is_for_everyone(request: Request) -> bool:
    return request.at_top_level and not request.requester.private


def _choice(text: str, *, in_use: bool) -> str:
    # Translators: marks the blueprint or model in a list that is chosen now.
    return f"- {text} ← " + gettext("in use") if in_use else f"- {text}"


def _priced(found: Model) -> str:
    assert found.price
    rates = found.price.tiers[0]
    read, written = (dollars(round(rate * DOLLAR)) for rate in (rates.input, rates.output))
    # Translators: a model's prices for input and for output.
    prices = gettext("{read} in and {written} out for a million tokens", read=read, written=written)
    return f"**{quoted(found.name)}** ({quoted(found.settings.model)}): {prices}"


def _described(revision: Revision) -> str:
    blueprint = revision.blueprint
    about = f": {quoted(names.description(blueprint.description), 120)}" if blueprint.description else ""
    cap = gettext("cap {cap}", cap=dollars(blueprint.budget.cap))
    return f"**{quoted(revision.name)}** ({cap}){about}"
