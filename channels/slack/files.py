"""Uploads and downloads Slack's files."""

import asyncio
from urllib.parse import urljoin

from channels.errors import TooLarge, Undeliverable
from channels.messages import Attachment, File
from channels.slack.api import Api, Refused
from purser_common.language import phrase

_LARGEST_UPLOAD = 1 << 30
_TRANSFER_SECONDS = 600
_MOST_REDIRECTS = 3


async def upload(api: Api, file: File, channel: str, thread: str | None) -> None:
    try:
        length = (await asyncio.to_thread(file.path.stat)).st_size
        content = await asyncio.to_thread(file.path.open, "rb")
    except OSError:
        raise Undeliverable(f"{file.name} can no longer be read") from None
    with content:
        if not length:
            raise Refused("an upload", "empty_file")
        if length > _LARGEST_UPLOAD:
            raise TooLarge(f"{file.name} is over Slack's limit of 1 GB")
        slot = await api.call("files.getUploadURLExternal", filename=file.name, length=length)
        async with api.request("POST", slot["upload_url"], "an upload", data=content, seconds=_TRANSFER_SECONDS):
            pass
    shared = [{"id": slot["file_id"], "title": file.name}]
    await api.call("files.completeUploadExternal", files=shared, channel_id=channel, thread_ts=thread)


async def download(api: Api, attachment: Attachment, max_bytes: int) -> bytes:
    too_large = TooLarge(f"{attachment.name} is over the limit of {max_bytes:,} bytes")
    no_access = Undeliverable(
        phrase("Slack would not hand over {file}: does the app have the files:read scope?", file=attachment.name)
    )
    if (attachment.size or 0) > max_bytes:
        raise too_large
    url, media_type = attachment.reference, attachment.media_type
    if url.isalnum():  # a file's id
        info = (await api.call("files.info", file=url))["file"]
        url, media_type = info.get("url_private_download") or info.get("url_private") or "", info.get("mimetype", "")
    may_be_html = "html" in media_type or attachment.name.lower().endswith((".htm", ".html"))

    for _ in range(_MOST_REDIRECTS + 1):
        request = api.request("GET", url, attachment.name, headers=api.authorization, seconds=_TRANSFER_SECONDS)
        async with request as response:
            # Without access, Slack sends its sign-in page or a redirect to it, not an error.
            if response.status >= 300:
                url = urljoin(url, response.headers.get("Location", ""))
                if not api.is_slack(url):
                    raise no_access
                continue
            if response.content_type == "text/html" and not may_be_html:
                raise no_access
            data = bytearray()
            async for chunk in response.content.iter_any():
                data += chunk
                if len(data) > max_bytes:
                    raise too_large
            return bytes(data)
    raise no_access
