"""Keeps known secrets out of text, and personal API keys encrypted."""

import base64
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from filelock import FileLock
from sqlalchemy import Connection, delete, insert, select

from engine.store.tables import personal_keys
from engine.values import Refusal

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

MASK = "[secret]"
SHORTEST_SECRET = 6  # masking anything shorter would mangle ordinary text


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: list[str] = []
        self.add(*secrets)

    def add(self, *secrets: str) -> None:
        forms = {form for secret in secrets if len(secret) >= SHORTEST_SECRET for form in _spellings(secret)}
        self._forms = sorted({*self._forms, *forms}, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, MASK)
        return text

    def unfinished(self, text: str) -> str:
        """For text that is still being written: also leaves off an end that may be the start of a secret."""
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
    """The encryption key is a file beside the database, so a copy of the database alone gives nothing away."""

    def __init__(self, key_file: Path) -> None:
        self._key_file = key_file

    def put(self, connection: Connection, person: str, model: str, api_key: str) -> None:
        api_key = api_key.strip()
        # An empty key would leave the call to the installation's own.
        if not (api_key and api_key.isascii() and api_key.isprintable()):
            raise Refusal("That is not an API key: it is empty, or holds a character that no key has.")
        self.remove(connection, person, model)
        sealed = self._cipher().encrypt(api_key.encode())
        connection.execute(insert(personal_keys).values(person=person, model=model, sealed=sealed))

    def get(self, connection: Connection, person: str, model: str) -> str:
        from cryptography.fernet import InvalidToken

        sealed = connection.scalar(select(personal_keys.c.sealed).filter_by(person=person, model=model))
        advice = f"set it in the console, or on Purser's machine with: purser keys set {person} --model {model}"
        if sealed is None:
            raise Refusal(f"This work is charged to your own API key, and none is stored; {advice}")
        try:
            return self._cipher().decrypt(sealed).decode()
        except InvalidToken:
            raise Refusal(f"Your stored API key can no longer be decrypted; {advice}") from None

    def remove(self, connection: Connection, person: str, model: str) -> bool:
        return connection.execute(delete(personal_keys).filter_by(person=person, model=model)).rowcount > 0

    def holders(self, connection: Connection) -> list[tuple[str, str]]:
        rows = connection.execute(select(personal_keys.c.person, personal_keys.c.model).order_by("person", "model"))
        return [(row.person, row.model) for row in rows]

    def _cipher(self) -> "Fernet":
        from cryptography.fernet import Fernet

        with FileLock(f"{self._key_file}.lock"):
            if not self._key_file.exists():
                # Renamed once it is whole, so that a crash can't leave an empty key.
                draft = self._key_file.with_suffix(".new")
                with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                    file.write(Fernet.generate_key())
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(self._key_file)
            try:
                return Fernet(self._key_file.read_bytes())
            except ValueError:
                advice = "restore it from a backup, or delete it and set the personal keys again"
                raise Refusal(f"The file {self._key_file.name} in Purser's data folder is damaged; {advice}.") from None
