"""Looks at the folder's latest mail for `purser doctor`, and says what would keep people's mail from being answered."""

from collections import Counter
from contextlib import suppress

from channels.email import authentication, screening
from channels.email.headers import Headers
from channels.email.imap import Folder
from channels.email_settings import EmailSettings

MAILS_LOOKED_AT = 20

_OPEN_TO_ALL = ("gmail.com", "outlook.com", "hotmail.com", "yahoo.com", "icloud.com", "proton.me", "qq.com", "mail.ru")


async def findings(folder: Folder, settings: EmailSettings) -> list[str]:
    uids = (await folder.uids_after(max(await folder.last_uid() - MAILS_LOOKED_AT, 0)))[-MAILS_LOOKED_AT:]
    latest = [Headers(entry.header) for entry in await folder.entries(uids)] if uids else []
    found = _about_the_server(latest, settings) or _about_people(latest, settings)
    found += [
        f"email.allow_chats has {domain}, where anyone can get an address."
        for domain in _OPEN_TO_ALL
        if f"@{domain}" in settings.allow_chats
    ]
    if settings.imap_security == "none" and settings.imap_host not in ("localhost", "127.0.0.1", "::1"):
        found.append('With email.imap_security = "none", the password and all mail travel unencrypted.')
    return found


def _about_the_server(latest: list[Headers], settings: EmailSettings) -> list[str]:
    servers = Counter(filter(None, map(authentication.server_of, latest)))
    if not latest or any(authentication.is_trusted(server, settings.authserv_id) for server in servers):
        return []
    if not servers:
        return ["No recent mail has an Authentication-Results that names a server, so none would be answered."]
    [(usual, _)] = servers.most_common(1)
    return [
        f"None of the latest mails was checked by email.authserv_id, so none would be answered. They name {usual[:100]}"
        ": set that, if it is your provider's server."
    ]


def _about_people(latest: list[Headers], settings: EmailSettings) -> list[str]:
    """Says of each person in the config why their last mail would not be answered."""
    last = {author.addr_spec: headers for headers in latest if (author := headers.author())}
    found = []
    for person, headers in last.items():
        if settings.lists(person):
            try:
                with suppress(screening.FromAMachine):
                    screening.author_of(headers, settings)
            except screening.Ignored as reason:
                found.append(f"The last mail from {person} can't be answered: {reason}.")
    return found
