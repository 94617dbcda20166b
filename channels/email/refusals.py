"""The reasons for which an admitted sender's mail is answered with a refusal. One travels as `Incoming.token`."""

from channels.email_settings import EmailSettings
from channels.transfers import MB
from purser_common.language import gettext

MAX_MAIL_BYTES = 36 * MB  # in base64, that holds the 25 MB of files that the large providers allow

TOO_LARGE, UNREADABLE, TOO_MANY = "too_large", "unreadable", "too_many"


def in_words(reason: str | None, settings: EmailSettings) -> str | None:
    if reason == TOO_LARGE:
        return gettext(
            "That mail is over {limit} MB, so I have not read it. Please send fewer or smaller files.",
            limit=MAX_MAIL_BYTES // MB,
        )
    if reason == UNREADABLE:
        return gettext("I can't read that mail. Please send it again as plain text, without encryption.")
    if reason == TOO_MANY:
        return gettext(
            "You have reached the limit on mails that I answer ({hourly} an hour, {daily} a day). "
            "Please send this one again later. Until then, I answer only /stop.",
            hourly=settings.replies_per_hour,
            daily=settings.replies_per_day,
        )
    return None
