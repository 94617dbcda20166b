"""What a webhook's chat is told when deliveries are held up or turned away."""

from bot.cards.text import quoted
from channels.messages import Outgoing
from purser_common.language import gettext, ngettext


def slot(name: str, occasion: str) -> str:
    return f"hook:{name}:{occasion}"


def deliveries(count: int) -> str:
    return "1 delivery" if count == 1 else f"{count:,} deliveries"


def turning_away(name: str, why: str) -> Outgoing:
    notice = gettext(
        "**The webhook {name} is turning deliveries away.** {why} Their sender gets an error, and may not try again."
        " This is said once a day.",
        name=quoted(name),
        why=quoted(why),
    )
    return Outgoing(markdown=f"⚠ {notice}")


def cannot_start(name: str, why: str) -> Outgoing:
    heading = gettext("The webhook {name} can't start its run.", name=quoted(name))
    plan = gettext("Its deliveries are kept, and it goes on by itself once that is fixed.")
    return Outgoing(markdown=f"⏸ **{heading}** {quoted(why, 400)}\n{plan}")


def held_up(name: str, run_id: str) -> Outgoing:
    notice = gettext(
        "**More has arrived for the webhook {name}.** Its run `{run}` waits for an answer."
        " The next run starts when that one has ended or is stopped.",
        name=quoted(name),
        run=run_id,
    )
    return Outgoing(markdown=f"⏸ {notice}")


def removed(name: str, count: int, days: int) -> Outgoing:
    heading = ngettext(
        "The webhook {name} has left the config, with {count} delivery waiting.",
        "The webhook {name} has left the config, with {count} deliveries waiting.",
        count,
        name=quoted(name),
    )
    plan = ngettext(
        "If it is put back within {count} day, its next run takes what waits.",
        "If it is put back within {count} days, its next run takes what waits.",
        days,
    )
    return Outgoing(markdown=f"⏸ **{heading}** {plan}")


def discarded(name: str, count: int) -> Outgoing:
    notice = ngettext(
        "The webhook {name} was not put back, so Purser deleted its {count} delivery.",
        "The webhook {name} was not put back, so Purser deleted its {count} deliveries.",
        count,
        name=quoted(name),
    )
    return Outgoing(markdown=notice)
