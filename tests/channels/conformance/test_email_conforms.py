import pytest

from channels.conformance import Conformance, Driver, Seen
from channels.email import EmailChannel
from tests.channels.email import dovecot
from tests.channels.email.provider import Provider, text_of, written

pytestmark = [pytest.mark.slow, pytest.mark.needs_program]


class EmailDriver(Driver):
    """Each person keeps to one thread, and quotes Purser's last mail with all its reply codes."""

    channel = EmailChannel
    pings = ("\nBcc: everyone@people.example\n",)

    async def start(self, stack):
        self.provider = await stack.enter_async_context(Provider(stack.enter_context(dovecot.running())).running())
        self.last = {}

    async def add_person(self, name):
        return f"{name}@people.example"

    def section(self):
        return self.provider.section(poll_seconds=0.2)

    async def say(self, person, text, file=None):
        answering = [self.last.get(person), *self.provider.mails_to(person)][-1]
        files = [(file.name, file.content)] if file else []
        self.last[person] = await self.provider.deliver(written(text, person, files=files, answering=answering))

    async def seen(self, person):
        return [
            Seen(
                text=text_of(mail),
                files={file.get_filename(): file.get_payload(decode=True) for file in mail.iter_attachments()},
                pings=mail["To"] != person or "Cc" in mail or "Bcc" in mail,
            )
            for mail in self.provider.mails_to(person)
        ]

    async def flood(self, seconds):
        self.provider.refusal = "421 4.7.28 Unusual rate of mail; try again later" if seconds else None

    def refusals(self):
        return self.provider.refusals

    async def redeliver(self, person):
        await self.provider.deliver(self.last[person])
        return True


class TestEmail(Conformance):
    driver = EmailDriver
