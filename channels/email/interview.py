"""What `purser init` asks about email."""

from channels.base import Interview, Question


def ask_for_section(interview: Interview) -> None:
    interview.tell(
        "  1. Make a mailbox for Purser alone. If its provider has app passwords, make one.\n"
        "  2. Name the server that sends its mail (SMTP). Port 465 begins with TLS, and 587 uses STARTTLS."
    )
    interview.ask(
        Question("sender", "Purser's address"),
        Question("host", "SMTP server"),
        *_connection("", "SMTP", "starttls"),
        Question("username", "User name (empty if there is no login)", default=""),
        Question("password", "Password", secret=True, variable="EMAIL_PASSWORD", default=""),
    )
    if not interview.yes("Should Purser also answer mail? If not, it only sends notifications.", default=True):
        return
    interview.tell(
        "  3. Anyone can write any From, so Purser relies on your provider's check of each mail. Send the mailbox a\n"
        "     mail from another provider, and open its source. The top Authentication-Results line begins with the\n"
        "     name of the checking server, such as mx.google.com."
    )
    own_login = [
        Question("imap_username", "IMAP user name"),
        Question("imap_password", "IMAP password", secret=True, variable="EMAIL_IMAP_PASSWORD"),
    ]
    shares_login = "username" in interview.section and interview.yes("Does IMAP take the same login?", default=True)
    interview.ask(
        Question("imap_host", "IMAP server"),
        *_connection("imap_", "IMAP", "tls"),
        *([] if shares_login else own_login),
        Question("authserv_id", "Name of the checking server"),
    )


def _connection(prefix: str, protocol: str, usual: str) -> list[Question]:
    return [
        Question(f"{prefix}security", f"{protocol} security (tls, starttls or none)", default=usual),
        Question(f"{prefix}port", f"{protocol} port (empty for the usual one)", default="", parse=_port),
    ]


def _port(typed: str) -> int:
    if not typed.isdecimal():
        raise ValueError("That should be a number.")
    return int(typed)
