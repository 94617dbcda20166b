"""The model that a chat's agent uses."""

from bot.actions.context import EngineContext
from bot.errors import Forbidden, Missing
from bot.records import audit, chats
from channels.messages import Address
from engine.conversation import model_choice
from engine.model.catalog import Model
from engine.requester import Requester
from engine.values import did_you_mean
from purser_common.language import joined, phrase


def choose(context: EngineContext, by: Requester, address: Address, name: str) -> Model:
    """Makes a model the one that answers in a chat or thread. Any member of the chat may.

    `name` is the model's name in the config, or its name at the provider.
    """
    services, offered = context.services, model_choice.offered(context.services)
    models = [*offered, *services.catalog.models.values()]
    by_name = (model for model in models if name.casefold() == model.name.casefold())
    by_provider = (model for model in models if f"/{model.settings.model}".casefold().endswith(f"/{name.casefold()}"))
    if (chosen := next(by_name, None) or next(by_provider, None)) is None:
        names = [model.name for model in offered]
        advice = did_you_mean(name, names) or joined([" ", phrase("Choose from: {names}.", names=", ".join(names))], "")
        raise Missing(
            joined([phrase("There is no model named {name}.", name=name[:60]), advice], ""),
            code="no_such_model",
            name=name[:60],
        )
    if chosen not in offered:
        why = (
            phrase("an admin has not listed it in models under [chat]")
            if chosen.price
            else phrase("it only transcribes")
        )
        raise Forbidden(phrase("{model} can't be chosen: {why}.", model=chosen.name, why=why))
    if services.settings.chat.charge == "personal":
        services.keys.get(context.connection, by.person, chosen.name)
    chats.use_model(context.connection, address, chosen.name)
    audit.record(context.connection, by, "chose a chat's model", chosen.name)
    return chosen


def in_use(context: EngineContext, by: Requester, address: Address) -> str:
    return model_choice.settings_for(context.services, chats.model(context.connection, address)).model
