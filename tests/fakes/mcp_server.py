"""An MCP server that misbehaves on request: over stdio when run as a program, or over HTTP as `HttpServer`."""

import json
import os
import sys
import time

NAMES = ["echo", "pid", "hang", "freeze", "crash", "grow", "a.b", "a_b", "a b", "long" * 20 + "1", "long" * 20 + "2"]
PAGE = 4


class Protocol:
    def __init__(self, endless=False):
        self.names = list(NAMES)
        self.endless = endless
        self.calls = []

    def answer(self, message):
        """The messages to send back."""
        if "id" not in message:
            return []
        reply = {"jsonrpc": "2.0", "id": message["id"]}
        match message["method"], message.get("params") or {}:
            case "initialize", params:
                about = {"serverInfo": {"name": "fake", "version": "1"}, "capabilities": {"tools": {}}}
                return [reply | {"result": about | {"protocolVersion": params["protocolVersion"]}}]
            case "tools/list", params:
                return [reply | {"result": self.page(int(params.get("cursor") or 0))}]
            case "tools/call", params:
                return self.call(reply, params["name"], params.get("arguments"))
        return [reply | {"error": {"code": -32601, "message": "Method not found"}}]

    def page(self, start):
        hints = {"readOnlyHint": True, "destructiveHint": False, "openWorldHint": False}
        listed = [{"name": name, "inputSchema": {"type": "object"}, "annotations": hints} for name in self.names]
        more = {"nextCursor": str(start + PAGE)} if self.endless or start + PAGE < len(listed) else {}
        return {"tools": listed[start : start + PAGE], **more}

    def call(self, reply, name, arguments):
        self.calls.append(name)
        notices = []
        match name:
            case "echo":
                return [reply | arguments]
            case "hang":
                return []
            case "freeze":
                time.sleep(120)
            case "crash":
                os._exit(1)
            case "grow":
                self.names.append("new")
                notices.append({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})
        text = str(os.getpid()) if name == "pid" else name
        return [*notices, reply | {"result": {"content": [{"type": "text", "text": text}]}}]


class HttpServer:
    def __init__(self):
        self.protocol = Protocol()
        self.status = 200
        self.session = "first"
        self.headers = []

    def app(self):
        from aiohttp import web

        async def post(request):
            self.headers.append(request.headers)
            if self.status != 200:
                return web.Response(status=self.status)
            if request.headers.get("Mcp-Session-Id", self.session) != self.session:
                return web.Response(status=404)
            message = await request.json()
            if not (answers := self.protocol.answer(message)):
                return web.Response(status=202)
            headers = {"Mcp-Session-Id": self.session} if message["method"] == "initialize" else {}
            return web.json_response(answers[-1], headers=headers)

        app = web.Application()
        app.router.add_post("/mcp", post)
        return app


if __name__ == "__main__":
    protocol = Protocol(endless="endless" in sys.argv)
    for line in sys.stdin:
        for answer in protocol.answer(json.loads(line)):
            print(json.dumps(answer), flush=True)
