"""What a chat is told while a model's provider is failing."""

from collections.abc import Sequence
from datetime import tzinfo

from bot.cards.text import moment, quoted
from channels.messages import Outgoing
from engine.events import FellBack, WentOffline
from purser_common.language import gettext


def waiting(wait: WentOffline, zone: tzinfo) -> Outgoing:
    until = moment(wait.until, zone) if wait.until else None
    if wait.speaker and until:
        # Translators: "it" is the model's provider.
        plan = gettext("I am waiting for it, until {when}, and will answer when it is back.", when=until)
    elif wait.speaker:
        plan = gettext("I am waiting for it, and will answer when it is back.")
    elif until:
        plan = gettext("The run waits, until {when}, and tries again by itself.", when=until)
    else:
        plan = gettext("The run waits, and tries again by itself.")
    return Outgoing(markdown=f"🕓 {quoted(wait.reason, 600)} {plan}")


def answered_by(fallbacks: Sequence[FellBack]) -> str | None:
    if not fallbacks:
        return None
    models, *others = (quoted(fallback.model, 60) for fallback in fallbacks)
    for other in others:
        models = gettext("{first} and {second}", first=models, second=other)
    missing = quoted(fallbacks[0].instead_of, 60)
    return "↪ " + gettext("Answered by {models}, since {other} was not available.", models=models, other=missing)
