"""Reads and writes a skill as a folder, a zip or a lone SKILL.md. No file of a skill is run here."""

import io
import os
import re
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import IO

from engine.skills.format import SKILL_FILE, Skill, decoded, parse_as_written, require_within
from engine.values import Refusal, shortened
from purser_common.language import phrase

MOST_FILES = 1000
MOST_BYTES = 20_000_000  # about the most that a Telegram bot can download
MOST_SEARCHED = 20_000  # files, in a folder or zip that has a skill somewhere in it

_IGNORED = re.compile(
    r"\.git|\.venv|node_modules|__pycache__|__MACOSX|\.DS_Store|\._.*|Icon\r|Thumbs\.db|desktop\.ini|.*:Zone\.Identifier"
)
_UTF8_FLAG = 0x800
# Names that some system can't store, or that would lead out of the skill's folder.
_UNUSABLE = re.compile(r'[<>:"|?*\\]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)|^$', re.IGNORECASE)

Entry = tuple[str, Callable[[], IO[bytes]]]


def read_path(path: Path) -> Skill:
    """Reads a skill from a folder, a zip or a lone file, whose neighbours are left out. Raises Refusal."""
    try:
        if path.is_dir():
            return _read_skill(_in_folder(path), path.resolve().name)
        if not path.is_file():
            raise Refusal(f"There is no file or folder {path}.")
        with path.open("rb") as file:
            return read_bytes(
                file.read(MOST_BYTES + 1), path.resolve().parent.name if path.name == SKILL_FILE else path.stem
            )
    except OSError as error:
        raise Refusal(f"Can't read {path}: {error.strerror}.") from None


def read_bytes(data: bytes, name: str = "") -> Skill:
    """Reads a skill from an uploaded zip or SKILL.md. Raises Refusal."""
    if len(data) > MOST_BYTES:
        raise too_many_bytes(phrase("That file"))
    if not data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return parse_as_written(decoded(data), folder=name)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _read_skill(_in_zip(archive), name)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError):
        raise Refusal(phrase("That zip is damaged or encrypted.")) from None


def too_many_bytes(subject: str) -> Refusal:
    """Builds the refusal for a skill over MOST_BYTES. It gives no size, because reading stops at the limit."""
    text = phrase(
        "{subject} is over the limit of {limit} MB for a skill.", subject=subject, limit=MOST_BYTES // 1000000
    )
    return Refusal(text, code="skill_too_large", unit="bytes", limit=MOST_BYTES)


def as_zip(skill: Skill) -> bytes:
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in contents(skill).items():
            archive.writestr(f"{skill.name}/{path}", content)
    return data.getvalue()


def contents(skill: Skill) -> dict[str, bytes]:
    return {SKILL_FILE: skill.text.encode(), **skill.files}


def write_folder(files: Mapping[str, bytes], folder: Path) -> None:
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def _in_folder(root: Path) -> Iterator[Entry]:
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not _IGNORED.fullmatch(name)]
        for path in (Path(folder, name) for name in (*folders, *names)):
            if path.is_symlink() or not path.is_dir():
                yield path.relative_to(root).as_posix(), partial(_open_file, path)


def _open_file(path: Path) -> IO[bytes]:
    if path.is_symlink() or not path.is_file():
        raise Refusal(f"{path.name} is a link or a device. A skill holds plain files only.")
    return path.open("rb")


def _in_zip(archive: zipfile.ZipFile) -> Iterator[Entry]:
    for member in archive.infolist():
        name = member.filename
        if not member.flag_bits & _UTF8_FLAG:
            with suppress(UnicodeError):  # macOS writes UTF-8 without saying so
                name = name.encode("cp437").decode()
        if (name := name.replace("\\", "/").removeprefix("./")) and not name.endswith("/"):
            yield name, partial(_open_member, archive, member)


def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> IO[bytes]:
    if stat.S_ISLNK(member.external_attr >> 16):
        raise Refusal(phrase("That zip holds a link. A skill holds plain files only."))
    # zipfile bounds the output of a read only for these two methods, so another could exhaust memory.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Refusal(phrase("That zip is compressed in an unusual way. Unpack it, and import the folder."))
    return archive.open(member)


def _read_skill(entries: Iterable[Entry], name: str) -> Skill:
    """Reads the folder that holds SKILL.md. Files outside that folder don't count towards the limits."""
    if len(listed := list(islice(entries, MOST_SEARCHED + 1))) > MOST_SEARCHED:
        text = phrase(
            "That holds more than {limit} files, the most that are searched. Import the skill's own folder.",
            limit=MOST_SEARCHED,
        )
        raise Refusal(text, code="skill_too_large", unit="files", limit=MOST_SEARCHED)
    # macOS stores an accent apart from its letter, and the instructions name the file with the two joined.
    kept = [
        (unicodedata.normalize("NFC", path), opened)
        for path, opened in listed
        if not any(map(_IGNORED.fullmatch, path.split("/")))
    ]
    root, main = _main_file([path for path, _ in kept])
    files = _read_files([(path.removeprefix(root), opened) for path, opened in kept if path.startswith(root)])
    return parse_as_written(decoded(files.pop(main)), files, PurePosixPath(root).name or name)


def _main_file(paths: Sequence[str]) -> tuple[str, str]:
    """Finds the outermost SKILL.md. Returns its folder as a prefix for paths, and the file's name."""
    if not (mains := [path for path in paths if path.rpartition("/")[2].lower() == SKILL_FILE.lower()]):
        raise Refusal(phrase("That holds no {file}.", file=SKILL_FILE))
    folder, slash, name = min(mains, key=len).rpartition("/")
    if not all(path.startswith(folder + slash) for path in mains):
        raise Refusal(phrase("That holds several skills. Import them one by one."))
    return folder + slash, name


def _read_files(entries: Sequence[Entry]) -> dict[str, bytes]:
    require_within(MOST_FILES, len(entries), "files", phrase("The skill"))
    files, room = {}, MOST_BYTES
    for path, opened in entries:
        printable = re.sub("[\xa0\u202f]", " ", path).isprintable()  # macOS puts such spaces in screenshots' names
        if not printable or len(path.encode()) > 200 or any(map(_UNUSABLE.search, path.split("/"))):
            raise Refusal(phrase("{path} is not a usable name for a skill's file.", path=shortened(ascii(path), 80)))
        with opened() as file:
            files[path] = file.read(room + 1)
        if (room := room - len(files[path])) < 0:
            raise too_many_bytes(phrase("The skill, with all its files,"))
    folded = {PurePosixPath(path.casefold()) for path in files}
    if len(folded) < len(entries) or any(folded.intersection(path.parents) for path in folded):
        raise Refusal(phrase("Two of the skill's files have the same name."))
    return files
