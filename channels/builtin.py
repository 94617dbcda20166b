"""The config's top-level section for each of Purser's own channels. Reading them imports no platform's library."""

from pydantic import BaseModel

from channels.discord.settings import DiscordSettings
from channels.email_settings import EmailSettings
from channels.matrix.settings import MatrixSettings
from channels.slack.settings import SlackSettings
from channels.telegram.settings import TelegramSettings


class Sections(BaseModel):
    """Each field has the name of its channel's entry point."""

    telegram: TelegramSettings | None = None
    slack: SlackSettings | None = None
    discord: DiscordSettings | None = None
    email: EmailSettings | None = None
    matrix: MatrixSettings | None = None


NAMES = tuple(Sections.model_fields)
