"""What a webhook's chat is told when deliveries are held up or turned away."""

from bot.cards.text import quoted
from channels.messages import Outgoing


def slot(name: str, occasion: str) -> str:
    return f"hook:{name}:{occasion}"


def deliveries(count: int) -> str:
    return "1 delivery" if count == 1 else f"{count:,} deliveries"


def turning_away(name: str, why: str) -> Outgoing:
    return Outgoing(
        markdown=f"⚠ **The webhook {quoted(name)} is turning deliveries away.** {quoted(why)} Their sender gets an"
        " error, and may not try again. This is said once a day."
    )


def cannot_start(name: str, why: str) -> Outgoing:
    return Outgoing(
        markdown=f"⏸ **The webhook {quoted(name)} can't start its run.** {quoted(why, 400)}\n"
        "Its deliveries are kept, and it goes on by itself once that is fixed."
    )


def held_up(name: str, run_id: str) -> Outgoing:
    return Outgoing(
        markdown=f"⏸ **More has arrived for the webhook {quoted(name)}.** Its run `{run_id}` waits for an answer."
        " The next run starts when that one has ended or is stopped."
    )


def removed(name: str, count: int, days: int) -> Outgoing:
    return Outgoing(
        markdown=f"⏸ **The webhook {quoted(name)} has left the config, with {deliveries(count)} waiting.**"
        f" If it is put back within {days} days, its next run takes what waits."
    )


def discarded(name: str, count: int) -> Outgoing:
    return Outgoing(markdown=f"The webhook {quoted(name)} was not put back, so Purser deleted its {deliveries(count)}.")
