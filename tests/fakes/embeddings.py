"""OpenAI's and Ollama's embeddings, as in `openai.types.CreateEmbeddingResponse` and Ollama's /api/embed."""

import base64
import re
import struct
import zlib
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import RawTestServer

DIMENSIONS = 256
API_KEY = "sk-fake-embeddings-0123456789"
SYNONYMS = {"automobile": "car", "vehicle": "car", "holiday": "leave"}


def vector(text):
    """Texts are near each other if they share words or synonyms."""
    values = [0.0] * DIMENSIONS
    for word in re.findall(r"\w+", text.lower()):
        values[zlib.crc32(SYNONYMS.get(word, word).encode()) % DIMENSIONS] += 1
    return values


class FakeEmbeddings:
    def __init__(self):
        self.port, self.tokens, self.requests = 0, 0, []
        self.status, self.gate, self.drops_one = 200, None, False

    def settings(self, model="openai/fake-embedder", **more):
        base = f"http://127.0.0.1:{self.port}{'/v1' if model.startswith('openai') else ''}"
        return {"model": model, "api_base": base, "api_key": API_KEY, "input_usd_per_mtok": 1, **more}

    async def handle(self, request):
        body = await request.json()
        self.requests.append({**body, "stage": request.headers.get("X-Purser-Stage")})
        if self.gate:
            await self.gate.wait()
        if self.status != 200:
            return web.json_response({"error": {"message": "No.", "type": "invalid_request_error"}}, status=self.status)
        self.tokens += (tokens := sum(len(text.split()) for text in body["input"]))
        vectors = [vector(text) for text in body["input"]][self.drops_one :]
        if request.path == "/api/embed":
            return web.json_response({"model": body["model"], "embeddings": vectors, "prompt_eval_count": tokens})
        assert request.path == "/v1/embeddings"
        if body.get("encoding_format") == "base64":
            vectors = [base64.b64encode(struct.pack(f"<{DIMENSIONS}f", *one)).decode() for one in vectors]
        data = [{"object": "embedding", "index": index, "embedding": one} for index, one in enumerate(vectors)]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return web.json_response({"object": "list", "model": body["model"], "data": data, "usage": usage})


@asynccontextmanager
async def running_embeddings():
    fake = FakeEmbeddings()
    async with RawTestServer(fake.handle) as server:
        fake.port = server.port
        yield fake
