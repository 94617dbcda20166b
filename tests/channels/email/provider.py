"""A mail provider for one test: a mailbox on Dovecot, aiosmtpd for sending, and the people who write."""

import asyncio
import time
import uuid
from contextlib import asynccontextmanager
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import formatdate, make_msgid

from aiosmtpd.smtp import SMTP

from channels.conformance.waiting import until
from tests.channels.email.dovecot import PASSWORD

BOT, ADA, SERVER = "purser@bot.example", "ada@people.example", "mx.bot.example"


def passed(sender):
    domain = sender.rpartition("@")[2].rstrip(">").lower()
    return f"{SERVER}; dkim=pass header.i=@{domain} header.s=s1; dmarc=pass (p=REJECT) header.from={domain}"


def text_of(mail):
    return mail.get_body(["plain"]).get_content().replace("\r\n", "\n")


def written(text, sender=ADA, *, subject="", files=(), answering=None, results=None, **headers):
    """Returns a mail as it lies in the mailbox. A reply quotes what it answers, as clients do."""
    mail = EmailMessage(policy.SMTP.clone(max_line_length=900))
    mail["Return-Path"] = headers.pop("Return_Path", "<bounces@people.example>")
    for result in [passed(sender)] if results is None else results:
        mail["Authentication-Results"] = result
    mail["Received"] = f"from out.people.example by {SERVER}; {formatdate()}"
    own = {"From": sender, "To": BOT, "Date": formatdate(), "Message_ID": make_msgid(domain="people.example")}
    if answering:
        subject = answering["Subject"]
        own["In_Reply_To"] = answering["Message-ID"]
        own["References"] = f"{answering['References'] or ''} {answering['Message-ID']}".strip()
        quoted = "".join(f"> {line}\n" for line in text_of(answering).splitlines())
        text = f"{text}\n\nOn Mon, 4 Jan 2027 at 09:30, Purser <{BOT}> wrote:\n{quoted}"
    for name, value in (own | {"Subject": subject} | headers).items():
        if value:
            mail[name.replace("_", "-")] = value
    mail.set_content(text)
    for name, content in files:
        mail.add_attachment(content, maintype="application", subtype="octet-stream", filename=name)
    return mail


class Provider:
    def __init__(self, dovecot):
        self.dovecot, self.user = dovecot, f"bot{uuid.uuid4().hex}"
        self.sent, self.refusal, self.refusals, self.largest = [], None, 0, None

    @asynccontextmanager
    async def running(self):
        def protocol():
            return SMTP(self, hostname=SERVER)

        listener = await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0)
        self.smtp_port = listener.sockets[0].getsockname()[1]
        try:
            yield self
        finally:
            listener.close()

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.refusal:
            self.refusals += 1
            return self.refusal
        if self.largest and len(envelope.content) > self.largest:
            return "552 5.3.4 Message too big"
        [recipient] = envelope.rcpt_tos
        self.sent.append((recipient, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"

    def section(self, **changes):
        sending = {"host": "127.0.0.1", "port": self.smtp_port, "security": "none", "sender": f"Purser <{BOT}>"}
        login = {"imap_username": self.user, "imap_password": PASSWORD, "ca_file": str(self.dovecot.ca_file)}
        reading = {"imap_host": "127.0.0.1", "imap_port": self.dovecot.tls_port, "authserv_id": SERVER}
        return sending | login | reading | {"poll_seconds": 0.05} | changes

    async def imap(self, work):
        def in_a_session():
            with self.dovecot.session(self.user) as imap:
                return work(imap)

        return await asyncio.to_thread(in_a_session)

    async def deliver(self, *mails, folder="INBOX", at=None):
        def append(imap):
            for mail in mails:
                status, _ = imap.append(folder, None, at or time.time(), bytes(mail))
                assert status == "OK"

        await self.imap(append)
        return mails[-1]

    def mails_to(self, person=ADA):
        return [mail for recipient, mail in self.sent if recipient == person]

    async def mail_with(self, words, person=ADA):
        def found():
            return [mail for mail in self.mails_to(person) if words in text_of(mail)]

        await until(found, f"a mail with {words!r}", 60)
        return found()[-1]
