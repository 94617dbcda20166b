"""What the connections to the SMTP server and to the IMAP server have in common."""

import ssl
from textwrap import shorten

from pydantic import SecretStr

from channels.email_settings import EmailSettings
from channels.errors import Misconfigured
from purser_common.outbound.certificates import new_tls_context
from purser_common.outbound.errors import ProxyOrTlsError

TIMEOUT_SECONDS = 60


def tls_context(settings: EmailSettings) -> ssl.SSLContext:
    ca_file = settings.ca_file
    try:
        return ssl.create_default_context(cafile=ca_file.expanduser()) if ca_file else new_tls_context()
    except ProxyOrTlsError as error:
        raise Misconfigured(str(error)) from None
    except OSError:
        raise Misconfigured(f"email.ca_file: no certificate can be read from {ca_file}") from None


def tls_mistake(error: BaseException, server: str, prefix: str = "") -> Misconfigured | None:
    """Explains a failure of TLS that a setting can mend. `prefix` begins the names of this server's keys."""
    cause = error.__cause__ if isinstance(error.__cause__, ssl.SSLError) else error
    keys = f"email.{prefix}"
    if isinstance(cause, ssl.SSLCertVerificationError):
        return Misconfigured(f"{server} is not trusted ({cause.verify_message}): check {keys}host and email.ca_file")
    if isinstance(cause, ssl.SSLError) and cause.reason == "WRONG_VERSION_NUMBER":
        return Misconfigured(f"{server} does not begin with TLS: check {keys}security and {keys}port")
    return None


def without(password: SecretStr, text: str) -> str:
    secret = password.get_secret_value()
    return shorten(text.replace(secret, "***") if secret else text, 300)
