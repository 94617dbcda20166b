"""Masks known secrets in text, and encrypts personal API keys and tokens."""

import asyncio
import base64
import json
import logging
import os
import re
import threading
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from filelock import FileLock
from sqlalchemy import Connection, delete, insert, select

from engine.store.base import Store, Topic
from engine.store.locks import lock, of_person
from engine.store.tables import personal_keys
from engine.values import Refusal
from purser_common.language import phrase

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

MASK = "[secret]"
SHORTEST_SECRET = 6  # masking anything shorter would mangle ordinary text
SHORTEST_TOKEN = 12  # a service chooses its tokens, and must not blank a word for everyone
KEY_FILE = "keys.key"  # in the data folder
RETRY_SECONDS = 1
# Any member can store any text as a key. Masking a stored word or person's id would blank it for everyone.
_KEY_SHAPED = re.compile(r"\S{20,}|[A-Za-z]+[-_\d][\w-]+")
_ADDING = threading.Lock()  # transactions add secrets from the store's own thread


class Masker:
    """Replaces secrets with MASK, also where they are URL-encoded, JSON-escaped, in Base64 or in hex."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: list[str] = []
        self._lasting: set[str] = set()
        self._rotating: dict[str, list[frozenset[str]]] = {}  # by name: the forms of its latest values
        self.add(*secrets)

    def add(self, *secrets: str) -> None:
        forms = {form for secret in secrets if len(secret) >= SHORTEST_SECRET for form in _spellings(secret)}
        with _ADDING:
            self._lasting |= forms
            self._sort()

    def rotate(self, name: str, *secrets: str) -> None:
        """Adds secrets that are renewed often, such as tokens. Only the last two sets under one `name` are masked.

        Masking takes time for each secret, and a gateway that runs for months sees thousands of tokens.
        """
        forms = frozenset(form for one in secrets if len(one) >= SHORTEST_TOKEN for form in _spellings(one))
        with _ADDING:
            if forms not in (latest := self._rotating.get(name, [])):
                self._rotating[name] = [*latest[-1:], forms]
                self._sort()

    def _sort(self) -> None:
        rotating = (forms for latest in self._rotating.values() for forms in latest)
        self._forms = sorted(self._lasting.union(*rotating), key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for form in self._forms:
            if form in text:  # otherwise the same object is returned, so that a phrase can still be translated
                text = text.replace(form, MASK)
        return text

    def unfinished(self, text: str) -> str:
        """Masks text that is still being written, and leaves off an ending that may be the start of a secret."""
        text = self(text)
        end = len(text)
        for form in self._forms:
            start = text.find(form[:SHORTEST_SECRET], max(0, len(text) - len(form)))
            while start >= 0 and not form.startswith(text[start:]):
                start = text.find(form[:SHORTEST_SECRET], start + 1)
            end = min(end, start) if start >= 0 else end
        return text[:end]

    def finds(self, data: bytes) -> bool:
        return any(form.encode(errors="replace") in data for form in self._forms)


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="replace")
    # Base64 has three alignments, and the characters at each end depend on the neighbours, as in "user:secret\n".
    encoded = {
        base64.b64encode(bytes(before) + raw).decode()[-(-before * 4 // 3) : (before + len(raw)) * 4 // 3]
        for before in range(3)
    }
    return {secret, quote(raw, safe=""), json.dumps(secret)[1:-1], *encoded, raw.hex()}


class PersonalKeys:
    """People's own API keys. They are encrypted with a key file, so a copy of the database alone gives none away."""

    def __init__(self, key_file: Path) -> None:
        self._key_file = key_file

    def put(self, connection: Connection, person: str, model: str, api_key: str) -> None:
        api_key = api_key.strip()
        # With an empty key, the provider's client would fall back on the installation's key.
        if not (api_key and api_key.isascii() and api_key.isprintable()):
            raise Refusal(
                "That is not an API key: it is empty, or holds a character that no key has.", code="invalid_key"
            )
        lock(connection, of_person(person))
        self.remove(connection, person, model)
        connection.execute(insert(personal_keys).values(person=person, model=model, sealed=self.seal(api_key)))

    def get(self, connection: Connection, person: str, model: str) -> str:
        sealed = connection.scalar(select(personal_keys.c.sealed).filter_by(person=person, model=model))
        command = f"purser keys set {person} --model {model}"
        advice = phrase("set it in the console, or on Purser's machine with: {command}", command=command)
        if sealed is None:
            raise Refusal(
                phrase("This work is charged to your own API key, and none is stored; {advice}", advice=advice),
                code="no_personal_key",
                model=model,
            )
        if (api_key := self.unseal(sealed)) is None:
            raise Refusal(
                phrase("Your stored API key can no longer be decrypted; {advice}", advice=advice),
                code="unreadable_key",
                model=model,
            )
        return api_key

    def seal(self, secret: str) -> bytes:
        return self._cipher().encrypt(secret.encode())

    def unseal(self, sealed: bytes) -> str | None:
        """Returns None for what another key file has encrypted."""
        from cryptography.fernet import InvalidToken

        try:
            return self._cipher().decrypt(sealed).decode()
        except InvalidToken:
            return None

    def remove(self, connection: Connection, person: str, model: str) -> bool:
        return connection.execute(delete(personal_keys).filter_by(person=person, model=model)).rowcount > 0

    def holders(self, connection: Connection) -> list[tuple[str, str]]:
        rows = connection.execute(select(personal_keys.c.person, personal_keys.c.model).order_by("person", "model"))
        return [(row.person, row.model) for row in rows]

    def add_to(self, mask: Masker, connection: Connection, done: set[bytes] | None = None) -> None:
        """Adds every stored key to `mask`. `done` collects the encrypted keys that later calls may skip."""
        done = set() if done is None else done
        new = set(connection.scalars(select(personal_keys.c.sealed))) - done
        if not new or not self._key_file.exists():
            return
        from cryptography.fernet import InvalidToken

        found = []
        with suppress(Refusal):  # the key file is damaged, which `get` reports to whoever needs a key
            cipher = self._cipher()
            for sealed in new:
                with suppress(InvalidToken):
                    found.append(cipher.decrypt(sealed).decode())
        mask.add(*filter(_KEY_SHAPED.fullmatch, found))
        done |= new

    @asynccontextmanager
    async def masked_by(self, mask: Masker, store: Store) -> AsyncIterator[None]:
        """Adds the stored keys to `mask`, and during the block also each key that any process stores."""
        changed, add_new = asyncio.Event(), partial(self.add_to, mask, done=set())

        async def follow() -> None:
            while await changed.wait():
                changed.clear()
                try:
                    await store.read(add_new)
                except Exception as error:
                    logging.getLogger(__name__).warning("Can't look for new personal keys to mask: %s", error)
                    await asyncio.sleep(RETRY_SECONDS)
                    changed.set()

        def wake(_: str) -> None:
            changed.set()

        with store.signals.listening(Topic.KEYS, wake), store.signals.listening(Topic.ELSEWHERE, wake):
            await store.read(add_new)
            following = asyncio.create_task(follow())
            try:
                yield
            finally:
                following.cancel()
                await asyncio.gather(following, return_exceptions=True)

    def _cipher(self) -> "Fernet":
        from cryptography.fernet import Fernet

        with FileLock(f"{self._key_file}.lock"):
            if not self._key_file.exists():
                # Written under another name first, so that a crash can't leave an empty key file.
                draft = self._key_file.with_suffix(".new")
                with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                    file.write(Fernet.generate_key())
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(self._key_file)
            try:
                return Fernet(self._key_file.read_bytes())
            except ValueError:
                text = phrase(
                    "The file {file} in Purser's data folder is damaged; restore it from a backup, or delete it"
                    " and set the personal keys again.",
                    file=self._key_file.name,
                )
            raise Refusal(text) from None
