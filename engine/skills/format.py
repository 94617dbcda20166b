"""Parses and writes SKILL.md: YAML front matter, then Markdown. Loose input is stored as valid YAML."""

import codecs
import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from engine.values import Refusal
from purser_common.language import joined, phrase, plural_phrase

SKILL_FILE = "SKILL.md"
LONGEST_TEXT = 200_000  # characters; well-known public skills pass 100,000
LONGEST_FRONT_MATTER = 8000
LONGEST_DESCRIPTION = 2048  # some public skills pass the format's own limit
LONGEST_WRITTEN_DESCRIPTION = 1024  # the format's own limit, which skills written here keep to
LONGEST_NAME = 64
MOST_BRACKETS = 200  # in the front matter: PyYAML's time grows with the square of their nesting

_FRONT_MATTER = phrase("The front matter of {file}", file=SKILL_FILE)
_NOT_TEXT = phrase(
    "{file} is not UTF-8 text. Save it as that. A skill with other files comes as a folder or a zip.", file=SKILL_FILE
)
_PARTS = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_PLAIN_VALUE = re.compile(r"^([\w-]+):[ \t]+([^\s|>].*(?:\n[ \t]+\S.*)*)", re.MULTILINE)
_FENCED = re.compile(r"(`{3,})\w*\n(---.*)\n\1", re.DOTALL)
_REQUIRED_KEY = re.compile(r"^(name|description) *:(\s?)", re.MULTILINE | re.IGNORECASE)
_PLAIN_DESCRIPTION = re.compile(r"^description:(?!\s*+(?:[\"']|[|>][-+\d]* *(?:#|$)))(.*(?:\n+ .*)*)", re.MULTILINE)
# Emoji, Persian and Hebrew need these, and they don't count as printable.
_JOINERS_AND_MARKS = re.compile("[\xad\u200c-\u200f]")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    instructions: str
    tools: tuple[str, ...]  # from `allowed-tools`, which grants nothing here
    text: str  # the whole of SKILL.md
    files: Mapping[str, bytes] = field(default_factory=dict)  # the files beside SKILL.md, by path

    @property
    def digest(self) -> str:
        parts = {**self.files, SKILL_FILE: self.text.encode()}
        listing = [(path, hashlib.sha256(parts[path]).hexdigest()) for path in sorted(parts)]
        return hashlib.sha256(ascii(listing).encode()).hexdigest()


def decoded(data: bytes) -> str:
    if data.startswith(b"PK\x03\x04"):
        raise Refusal(
            phrase(
                "That is a zip, and an edit takes {file} alone. Import the zip to make a new version.", file=SKILL_FILE
            )
        )
    try:
        return data.decode("utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8")
    except UnicodeDecodeError:
        raise Refusal(_NOT_TEXT) from None


def parse_as_written(text: str, files: Mapping[str, bytes] | None = None, folder: str = "") -> Skill:
    """Parses a text that a person saved, repairing common slips first.

    Stored versions go through `parse` alone, because a repair would change their digest.
    """
    text = _tidy(text)
    if fenced := _FENCED.fullmatch(text.rstrip()):  # as copied from a chat
        text = fenced[2]
    if (parts := _PARTS.match(text)) and len(parts[1]) <= LONGEST_FRONT_MATTER:
        require_within(MOST_BRACKETS, parts[1].count("[") + parts[1].count("{"), "brackets", _FRONT_MATTER)
        text = text[: parts.start(1)] + _repaired(parts[1]) + text[parts.end(1) :]
    # The first parse may rewrite the text. The rewritten text is what gets stored, so it has to parse too.
    return parse(parse(text, folder=folder).text, files)


def parse(text: str, files: Mapping[str, bytes] | None = None, folder: str = "") -> Skill:
    """Parses a SKILL.md. `folder` is the name to use if the front matter has none. Raises Refusal."""
    text = _tidy(text)
    require_within(LONGEST_TEXT, len(text), "characters", SKILL_FILE)
    if re.search("[\0\ud800-\udfff]", text):
        raise Refusal(_NOT_TEXT)
    if not (parts := _PARTS.match(text)):
        raise Refusal(
            phrase("{file} must begin with a name and a description between two lines of ---.", file=SKILL_FILE)
        )
    require_within(LONGEST_FRONT_MATTER, len(parts[1]), "characters", _FRONT_MATTER)
    valid, instructions = _fields(parts[1]), parts[2].strip()
    fields = valid or _fields(_PLAIN_VALUE.sub(_quoted, parts[1]))
    if not fields:
        raise Refusal(
            phrase(
                "The front matter of {file} is not YAML. Write each field as key: value, indent the lines"
                " that continue a value, and put quotes around one that has a colon.",
                file=SKILL_FILE,
            )
        )
    name = as_name(_text(fields, "name")) or as_name(folder)
    description = " ".join(_text(fields, "description").split())
    if not name:
        raise Refusal(phrase("A skill needs a name of lower-case letters, digits and hyphens."))
    if not description or not _JOINERS_AND_MARKS.sub("", description).isprintable():
        raise Refusal(phrase("A skill needs a description, in printable characters."))
    require_within(LONGEST_DESCRIPTION, len(description), "characters", phrase("The description"))
    if not instructions:
        raise Refusal(phrase("{file} has no instructions after its front matter.", file=SKILL_FILE))
    if not valid or name != fields.get("name"):
        text = _serialised({"name": name} | fields | {"name": name}, instructions)
    allowed = fields.get("allowed-tools")
    listed = (
        allowed if isinstance(allowed, list) else re.findall(r"[^\s,(]+(?:\([^)]*\)?)?", _text(fields, "allowed-tools"))
    )
    return Skill(name, description, instructions, tuple(t for t in listed if isinstance(t, str)), text, files or {})


def compose(name: str, description: str, instructions: str, like: Skill | None = None) -> Skill:
    """Builds a skill from its parts. It keeps the other front matter and the files of `like`, if given."""
    require_within(LONGEST_WRITTEN_DESCRIPTION, len(description), "characters", phrase("The description"))
    parts = _PARTS.match(like.text) if like else None
    fields = (_fields(parts[1]) if parts else {}) | {"name": as_name(name), "description": description}
    return parse(_serialised(fields, instructions.strip()), like.files if like else None)


def as_name(given: str) -> str:
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", given.casefold()))
    return "-".join(re.findall(r"[a-z0-9]+", unaccented))[:LONGEST_NAME].rstrip("-")


def require_within(limit: int, size: int, unit: str, subject: str) -> None:
    """Raises a Refusal that names the limit if `size` is over it."""
    if size > limit:
        sizes = {
            "brackets": plural_phrase("{count} bracket", "{count} brackets", size),
            "characters": plural_phrase("{count} character", "{count} characters", size),
            "files": plural_phrase("{count} file", "{count} files", size),
        }
        # Translators: {subject} is such as "The description", and {size} such as "2,000 characters".
        text = phrase(
            "{subject} has {size}, and the limit is {limit}.",
            subject=subject,
            size=sizes.get(unit, joined([format(size, ","), unit])),
            limit=limit,
        )
        raise Refusal(text, code="skill_too_large", subject=subject, unit=unit, size=size, limit=limit)


def _tidy(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text.lstrip("\ufeff")).strip() + "\n"


def _repaired(front_matter: str) -> str:
    """Undoes what editors and web pages do to spaces, and keeps YAML from reading a description as its own syntax."""
    spaced = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), front_matter.replace("\xa0", " "))
    keyed = _REQUIRED_KEY.sub(lambda key: f"{key[1].lower()}:{key[2] or ' '}", spaced)
    return _PLAIN_DESCRIPTION.sub(_keep_hashes, keyed)


def _keep_hashes(description: re.Match[str]) -> str:
    """Quotes a description that YAML would cut short, such as "Fixes issue #12".

    Only a # with a space after it begins a comment.
    """
    meant = " ".join(re.sub(r"(?m)\s#( .*|$)", "", description[1]).split())
    if " ".join(_text(_fields(description[0]), "description").split()) == meant:
        return description[0]
    return f"description: {json.dumps(meant, ensure_ascii=False)}"


def _fields(front_matter: str) -> dict[str, Any]:
    import yaml

    try:
        found = yaml.load(front_matter, yaml.BaseLoader)  # which builds only strings, lists and dicts
    except (yaml.YAMLError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


def _quoted(line: re.Match[str]) -> str:
    """Quotes a value that YAML can't read, which is usually because of a colon in it."""
    if _fields(line[0]):
        return line[0]
    value = " ".join(line[2].split()).replace("'", "''")
    return f"{line[1]}: '{value}'"


def _text(fields: Mapping[str, Any], key: str) -> str:
    return value.strip() if isinstance(value := fields.get(key), str) else ""


def _serialised(fields: Mapping[str, Any], instructions: str) -> str:
    import yaml

    try:
        front_matter = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, width=LONGEST_FRONT_MATTER)
    except RecursionError:
        raise Refusal(phrase("The front matter of {file} is nested too deeply.", file=SKILL_FILE)) from None
    return f"---\n{front_matter}---\n\n{instructions}\n"
