"""SKILL.md: YAML front matter, then Markdown. It is read leniently, and what is kept is valid."""

import codecs
import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from engine.values import Refusal

SKILL_FILE = "SKILL.md"
LONGEST_TEXT = 60_000  # characters
LONGEST_FRONT_MATTER = 8000
LONGEST_DESCRIPTION = 1024
LONGEST_NAME = 64

_PARTS = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_PLAIN_VALUE = re.compile(r"^([\w-]+):[ \t]+([^\s|>].*(?:\n[ \t]+\S.*)*)", re.MULTILINE)


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    instructions: str
    tools: tuple[str, ...]  # from `allowed-tools`, which grants nothing here
    text: str  # the whole of SKILL.md
    files: Mapping[str, bytes] = field(default_factory=dict)  # the others, by path

    @property
    def digest(self) -> str:
        parts = {**self.files, SKILL_FILE: self.text.encode()}
        listing = [(path, hashlib.sha256(parts[path]).hexdigest()) for path in sorted(parts)]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()


def decoded(data: bytes) -> str:
    if data.startswith(b"PK\x03\x04"):
        raise Refusal(f"That is a zip, and an edit takes {SKILL_FILE} alone. Import the zip to make a new version.")
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
    except UnicodeDecodeError:
        raise Refusal(f"{SKILL_FILE} is not UTF-8 text.") from None


def parse(text: str, files: Mapping[str, bytes] | None = None, folder: str = "") -> Skill:
    """`folder` names a skill that doesn't name itself. Raises Refusal."""
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).strip() + "\n"
    if len(text) > LONGEST_TEXT:
        raise Refusal(f"{SKILL_FILE} has {len(text):,} characters, and the limit is {LONGEST_TEXT:,}.")
    if re.search("[\0\ud800-\udfff]", text):
        raise Refusal(f"{SKILL_FILE} is not UTF-8 text.")
    if not (parts := _PARTS.match(text)) or len(parts[1]) > LONGEST_FRONT_MATTER:
        raise Refusal(f"{SKILL_FILE} must begin with a name and a description between two lines of ---.")
    valid, instructions = _fields(parts[1]), parts[2].strip()
    fields = valid or _fields(_PLAIN_VALUE.sub(_quoted, parts[1]))
    if not fields:
        raise Refusal(f"The front matter of {SKILL_FILE} is not YAML.")
    name, description = as_name(_text(fields, "name") or folder), " ".join(_text(fields, "description").split())
    if not name:
        raise Refusal("A skill needs a name of lower-case letters, digits and hyphens.")
    # Many emoji hold a joiner, which doesn't count as printable.
    if not 0 < len(description) <= LONGEST_DESCRIPTION or not description.replace("\u200d", "").isprintable():
        raise Refusal(f"A skill needs a description of 1 to {LONGEST_DESCRIPTION:,} printable characters.")
    if not instructions:
        raise Refusal(f"{SKILL_FILE} has no instructions after its front matter.")
    if not valid or name != fields.get("name"):
        text = _written({"name": name} | fields | {"name": name}, instructions)
    allowed = fields.get("allowed-tools")
    listed = (
        allowed if isinstance(allowed, list) else re.findall(r"[^\s,(]+(?:\([^)]*\))?", _text(fields, "allowed-tools"))
    )
    return Skill(name, description, instructions, tuple(t for t in listed if isinstance(t, str)), text, files or {})


def compose(name: str, description: str, instructions: str, like: Skill | None = None) -> Skill:
    """With `like`, it keeps that skill's other fields and its files."""
    parts = _PARTS.match(like.text) if like else None
    fields = (_fields(parts[1]) if parts else {}) | {"name": as_name(name), "description": description}
    return parse(_written(fields, instructions.strip()), like.files if like else None)


def as_name(given: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", given.lower()))[:LONGEST_NAME].rstrip("-")


def _fields(front_matter: str) -> dict[str, Any]:
    import yaml

    try:
        found = yaml.load(front_matter, yaml.BaseLoader)  # which builds only strings, lists and dicts
    except (yaml.YAMLError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def _quoted(line: re.Match[str]) -> str:
    """A value that YAML can't read, usually for a colon in it, is taken as it stands."""
    if _fields(line[0]):
        return line[0]
    value = " ".join(line[2].split()).replace("'", "''")
    return f"{line[1]}: '{value}'"


def _text(fields: Mapping[str, Any], key: str) -> str:
    return value.strip() if isinstance(value := fields.get(key), str) else ""


def _written(fields: Mapping[str, Any], instructions: str) -> str:
    import yaml

    front_matter = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=LONGEST_FRONT_MATTER)
    return f"---\n{front_matter}---\n\n{instructions}\n"
