"""What the console's and the API's requests to add documents have in common."""

from collections.abc import Sequence

from bot.actions.library import adding, embedding, owners
from bot.actions.library.adding import Outcome, Wanted
from bot.context import GatewayContext
from engine.requester import Requester
from engine.run.starting import MOST_FILES as MOST_LINKS
from engine.values import Refusal

MOST_FILES = 100


async def add(
    gateway: GatewayContext, by: Requester, whose: str, files: Sequence[Wanted], links: Sequence[str]
) -> tuple[str, list[Outcome]]:
    """Returns the owner that `whose` names, and what came of each file and link. Embedding goes on afterwards."""
    services, owner = gateway.services, await gateway.ask(owners.find, by, whose)
    owners.require_editor(by, owner)
    if not (files or links):
        raise Refusal("Give at least one file or link.")
    if len(files) > MOST_FILES or len(links) > MOST_LINKS:
        raise Refusal(f"The limit is {MOST_FILES} files and {MOST_LINKS} links at a time.", code="too_many_files")
    wanted = [*files, *(Wanted.link(services, by, link) for link in dict.fromkeys(links))]
    outcomes = [outcome async for outcome in adding.add(services, by, owner, wanted)]
    gateway.in_background(embedding.embed(services, by, [one.document for one in outcomes if one.document]))
    return owner, outcomes
