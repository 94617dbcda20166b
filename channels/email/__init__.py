"""Email: out through SMTP, and in through IMAP if the config names a mailbox. Its settings are in `email_settings`."""

from channels.email.channel import EmailChannel
from channels.email.composing import MAX_FILE_NAME, MAX_SUBJECT
from channels.email.connections import TIMEOUT_SECONDS

__all__ = ["MAX_FILE_NAME", "MAX_SUBJECT", "TIMEOUT_SECONDS", "EmailChannel"]
