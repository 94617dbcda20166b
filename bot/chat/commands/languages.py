"""The `language` command."""

from sqlalchemy import Connection

from bot.actions import languages
from bot.cards.text import lines, paragraphs
from bot.chat.request import Effect, Request
from purser_common.language import LANGUAGES, current, gettext, speaking


async def language(request: Request) -> Effect:
    def effect(connection: Connection) -> str:
        if not request.text:
            return paragraphs(
                gettext("Choose the language here with {command}:", command=request.command("language CODE")),
                lines(*(f"- `{code}` {name}{' ←' if code == current() else ''}" for code, name in LANGUAGES.items())),
                gettext("{command} takes a choice back.", command=request.command(f"language {languages.AUTOMATIC}")),
            )
        chosen = request.do(connection, languages.choose, request.address, request.text)
        with speaking(chosen):
            return gettext("The language here is now {name}.", name=LANGUAGES[chosen])

    return effect
