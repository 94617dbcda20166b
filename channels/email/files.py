"""Fetches a mail's files from the folder when they are needed, so that none is kept before its sender is let in."""

import asyncio

from channels.cache import Cache
from channels.email import body
from channels.email.imap import Folder
from channels.email_settings import EmailSettings
from channels.errors import Undeliverable
from channels.messages import Attachment
from channels.transfers import check_size
from purser_common.language import gettext

KEPT_SECONDS = 60


class Files:
    def __init__(self, settings: EmailSettings) -> None:
        self._settings = settings
        self._latest: Cache[tuple[int, int], list[body.Attached]] = Cache(1, KEPT_SECONDS)
        self._one_at_a_time = asyncio.Lock()  # servers allow an account only a few connections

    async def download(self, attachment: Attachment, max_bytes: int) -> bytes:
        check_size(attachment.size, max_bytes)
        validity, uid, index = map(int, attachment.reference.split(":"))
        async with self._one_at_a_time:
            files = self._latest.get((validity, uid)) or await self._fetch(validity, uid)
            if index < len(files) - 1:
                self._latest.put((validity, uid), files)
            else:
                self._latest.drop((validity, uid))
        return files[index].content

    async def _fetch(self, validity: int, uid: int) -> list[body.Attached]:
        async with Folder.opened(self._settings) as folder:
            raw = await folder.whole(uid) if folder.validity == validity else None
        if raw is None:
            raise Undeliverable(gettext("its mail is no longer in the mailbox"))
        return (await asyncio.to_thread(body.read, raw)).files
