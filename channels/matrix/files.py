"""Uploads files to the homeserver's media repository, and downloads them from it."""

import asyncio
import io
import mimetypes
import re
from contextlib import suppress

from channels.errors import Undeliverable
from channels.matrix import rendering
from channels.matrix.api import Api, Refused, path
from channels.matrix.events import Json, number_at, text_at
from channels.matrix.settings import SERVER_NAME
from channels.messages import Attachment, File
from channels.transfers import MB, check_size, read_chunks, read_file
from purser_common.language import phrase

TRANSFER_SECONDS = 300
USUAL_LIMIT = 50 * MB  # Synapse's, for a homeserver that doesn't say

_MEDIA = re.compile(rf"mxc://(?!\.)({SERVER_NAME})/([A-Za-z0-9_-]+)")
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")


async def upload(api: Api, file: File) -> Json:
    """Returns the content of a message that shows the file."""
    data = await asyncio.to_thread(read_file, file, await _upload_limit(api))
    guessed, compression = mimetypes.guess_type(file.name)
    media_type = guessed if guessed and not compression else "application/octet-stream"
    name = rendering.defused(file.name)
    async with api.request(
        "POST", "media/v3/upload", data=io.BytesIO(data), media_type=media_type, seconds=TRANSFER_SECONDS
    ) as response:
        url = text_at(await api.json_of(response), "content_uri")
    fields = {"body": name, "filename": name, "url": url, "info": {"mimetype": media_type, "size": len(data)}}
    return rendering.message("m.image" if media_type in _PICTURES else "m.file", fields)


async def download(api: Api, attachment: Attachment, max_bytes: int) -> bytes:
    """Asks only the bot's own homeserver, whatever address the sender has put into the message."""
    check_size(attachment.size, max_bytes)
    if not (media := _MEDIA.fullmatch(attachment.reference)):
        raise Undeliverable(phrase("the file is encrypted, or is not stored on a homeserver"))
    where = path("client/v1/media/download/{}/{}", *media.groups())
    async with api.request("GET", where, seconds=TRANSFER_SECONDS, follow_redirects=True) as response:
        check_size(response.content_length, max_bytes)
        return await read_chunks(response.content.iter_any(), max_bytes)


async def _upload_limit(api: Api) -> int:
    """Is asked first, because Synapse answers a larger upload by hanging up, which looks like an outage."""
    with suppress(Refused):
        return number_at(await api.call("GET", "client/v1/media/config"), "m.upload.size") or USUAL_LIMIT
    return USUAL_LIMIT
