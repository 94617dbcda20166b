"""Who a piece of work is for."""

from engine.values import NeedsAdmin, Value
from purser_common.language import phrase

__all__ = ["Requester"]

HOOK = "hook:"  # before a webhook's name, where a person's id would stand


def hook_named(person: str) -> str | None:
    """Returns the name of the webhook that `person` stands for, or None for anyone else."""
    return person.removeprefix(HOOK) if person.startswith(HOOK) else None


def hook_label(name: str) -> str:
    # Translators: it stands wherever a person's name does, so a form without an article is best.
    return phrase("the webhook {name}", name=name)


class Requester(Value):
    person: str  # the channel and the person's id on it, such as "telegram:101"
    name: str = ""
    admin: bool = False
    place: str = ""  # the chat that the request came from
    private: bool = True  # whether nobody else reads that chat
    reply_to: str = ""  # where results go, in a form that the engine never reads
    remote: bool = False  # the request was made outside that chat: by a webhook, or through the API

    @property
    def label(self) -> str:
        if (hook := hook_named(self.person)) and self.name == hook_label(hook):
            return hook_label(hook)  # which can be translated, unlike the stored name
        return self.name or self.person

    def require_admin(self) -> None:
        if not self.admin:
            raise NeedsAdmin(phrase("Only an admin can do that."))
