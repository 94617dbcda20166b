"""Turns a mail whose author is known into an `Incoming`."""

import hashlib
import re
from dataclasses import dataclass
from email.headerregistry import Address as Mailbox

from channels.base import Commands
from channels.email import body, history, threads
from channels.email.composing import MAX_SUBJECT
from channels.email.content import content_of
from channels.email.headers import Headers
from channels.email.imap import Entry
from channels.email_settings import CHANNEL_NAME
from channels.messages import Address, Attachment, Enclosure, Incoming, Quoted, Sender, Text

LONGEST_DELAY_SECONDS = 86_400

_FORWARD = re.compile(r"(?:fwd?|wg|rv|tr|пересл|转发) ?[:\uff1a]", re.IGNORECASE)


@dataclass(frozen=True)
class Mail:
    entry: Entry
    headers: Headers
    author: Mailbox
    validity: int

    def unread(self, refusal: str | None = None) -> Incoming:
        """Returns the message as far as the header tells, with no content."""
        headers, sender = self.headers, self.author.addr_spec
        own = threads.message_ids(headers.first("message-id"))[:1]
        identity = own[0] if own else hashlib.sha256(self.entry.header).hexdigest()
        ancestors = self._ancestors()
        reply = threads.ReplyTo(subject=headers.subject()[:MAX_SUBJECT], references=threads.trimmed([*ancestors, *own]))
        thread = threads.thread_of([*ancestors, identity])
        return Incoming(
            # With the sender in it, nobody can have another person's mail taken for a repeat.
            key=threads.short_id(f"{sender} {identity}"),
            address=Address(channel=CHANNEL_NAME, chat=sender, thread=thread, detour=reply.model_dump_json()),
            sender=Sender(id=sender, name=self.author.display_name[:100], language=headers.language()),
            content=Text(text=""),
            private=True,
            sent_at=self._sent_at(),
            message_id=threads.short_id(identity),
            token=refusal,
        )

    def read(self, raw: bytes, commands: Commands) -> Incoming:
        found, subject, ancestors = body.read(raw), self.headers.subject(), self._ancestors()
        is_forward = bool(_FORWARD.match(subject))
        parts = history.separate(found.text, is_reply=bool(ancestors), is_forward=is_forward)
        files = tuple(
            Attachment(
                name=file.name,
                reference=f"{self.validity}:{self.entry.uid}:{index}",
                media_type=file.media_type,
                size=len(file.content),
            )
            for index, file in enumerate(found.files)
        )
        # The subject of a reply or a forward is someone else's words.
        own_subject = "" if ancestors or is_forward else subject
        read: dict[str, object] = {"content": content_of(own_subject, parts.own, commands), "files": files}
        if parts.is_forwarded and parts.earlier:
            read["enclosures"] = (Enclosure(about="a forwarded mail", text=parts.earlier, passed_on=True),)
        elif ancestors:
            # The conversation has what Purser wrote in it. Any other mail's text is new to it.
            by_bot = threads.thread_in(ancestors[-1]) is not None
            text = "" if by_bot else parts.earlier
            read["quoted"] = Quoted(message_id=threads.short_id(ancestors[-1]), text=text, by_bot=by_bot)
        return self.unread().model_copy(update=read)

    def _ancestors(self) -> list[str]:
        """Returns the ids of the thread's earlier mails. The last is that of the mail that this one answers."""
        parent = threads.message_ids(self.headers.first("in-reply-to"))[:1]
        references = threads.message_ids(self.headers.first("references"))
        return references if references[-1:] == parent else [*references, *parent]

    def _sent_at(self) -> float:
        """Goes by the server's clock, unless the mail is much older: it was then held up, or copied into the folder."""
        arrived_at, written_at = self.entry.arrived_at, self.headers.written_at()
        return written_at if written_at and written_at < arrived_at - LONGEST_DELAY_SECONDS else arrived_at
