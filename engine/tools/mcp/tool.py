"""A server's tool, as one of ours."""

import asyncio
import base64
import hashlib
import json
import mimetypes
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import RootModel

from engine.files import paths
from engine.tools.base import Result, Tool, ToolContext, ToolError
from engine.tools.mcp.grants import ListedTool
from engine.tools.mcp.schemas import plain_object
from engine.tools.mcp.server import Server
from engine.tools.mcp.settings import matches
from engine.values import new_id

if TYPE_CHECKING:
    from mcp import types

LONGEST_NAME = 64  # the strictest provider's limit
LONGEST_DESCRIPTION = 1024
IMAGE_SUFFIXES = {"image/png": ".png", "image/jpeg": ".jpg", "image/gif": ".gif", "image/webp": ".webp"}


class McpArguments(RootModel[dict[str, Any]]):
    """Any object. The server checks it against its own schema."""


class McpTool(Tool[McpArguments]):
    arguments = McpArguments

    def __init__(self, server: Server, listed: "types.Tool | ListedTool") -> None:
        settings = server.settings
        self._server = server
        self._listed = listed
        self.name = tool_name(server.name, listed.name)
        self.description = settings.masked(listed.description or listed.title or listed.name)[:LONGEST_DESCRIPTION]
        self.read_only = matches(listed.name, settings.read_only)
        # This leaves time to replace a stuck server before the call's own deadline begins.
        self.deadline = settings.deadline + 2 * settings.connect_deadline + 15

    def schema(self) -> dict[str, Any]:
        return plain_object(self._listed.input_schema)

    def risky(self, arguments: McpArguments, context: ToolContext) -> bool:
        return not matches(self._listed.name, self._server.settings.safe)

    async def run(self, arguments: McpArguments, context: ToolContext) -> Result:
        try:
            json.dumps(arguments.root, ensure_ascii=False).encode()
        except UnicodeEncodeError:  # it would break the connection, which other calls share
            raise ToolError("The arguments hold a character that is not Unicode.") from None
        answer = await self._call(arguments.root)
        text, images = await asyncio.to_thread(_unpack, answer, context.workspace)
        text = self._server.settings.masked(text)
        if answer.is_error:
            raise ToolError(text or "The tool failed without saying why.")
        return Result(text or "[No output.]", images=images)

    async def _call(self, arguments: dict[str, Any]) -> "types.CallToolResult":
        return await self._server.call(self._listed.name, arguments)


def in_order(tools: Iterable[McpTool]) -> list[Tool[Any]]:
    """Sorts by name, because a server may list them in another order each time, and a changed prompt misses the cache.

    Of two with one name, the later is kept.
    """
    return sorted({tool.name: tool for tool in tools}.values(), key=lambda tool: tool.name)


def tool_name(server: str, tool: str) -> str:
    """`server__tool`. Where that must be changed or could be read two ways, a digest keeps it unique and stable."""
    plain = f"{server}__{tool}"
    name = re.sub(r"[^A-Za-z0-9_-]", "_", plain)
    if not name[0].isalpha():
        name = f"mcp_{name}"
    if name == plain and len(name) <= LONGEST_NAME and name.index("__") == len(server):
        return name
    digest = hashlib.sha256(json.dumps([server, tool]).encode()).hexdigest()[:8]
    return f"{name[: LONGEST_NAME - 9]}_{digest}"


def _unpack(answer: "types.CallToolResult", root: Path) -> tuple[str, tuple[str, ...]]:
    """The text for the model, and the images. Whatever is not text becomes a file in the workspace."""
    parts, images = [], []

    def save(encoded: str, kind: str | None) -> str:
        suffix = IMAGE_SUFFIXES.get(kind or "") or mimetypes.guess_extension(kind or "") or ".bin"
        name = f"mcp/{new_id()}{suffix}"
        try:
            paths.write_bytes(root, name, base64.b64decode(encoded))
        except (ValueError, ToolError) as error:  # the call took effect, so the rest of its result still matters
            return f"[A file could not be saved: {error}]"
        if kind in IMAGE_SUFFIXES:
            images.append(name)
        return f"[Saved as {name}]"

    for block in answer.content:
        if block.type == "text":
            parts.append(block.text)
        elif block.type == "resource_link":
            parts.append(f"[{block.name}: {block.uri}]")
        elif block.type == "resource":
            resource = block.resource.model_dump()
            parts.append(resource["text"] if "text" in resource else save(resource["blob"], block.resource.mime_type))
        else:
            parts.append(save(block.data, block.mime_type))
    if answer.structured_content is not None and not any(block.type == "text" for block in answer.content):
        parts.append(json.dumps(answer.structured_content, ensure_ascii=False))
    return "\n".join(parts), tuple(images)
