"""A skill as a folder, a zip or a lone SKILL.md. Nothing in it is ever run here."""

import io
import os
import re
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from engine.skills.format import SKILL_FILE, Skill, decoded, parse
from engine.values import Refusal, shortened

MOST_FILES = 200
MOST_BYTES = 5_000_000

_LITTER = {".git", ".DS_Store", "__MACOSX", "__pycache__", "node_modules", "Thumbs.db"}
# What some system can't store, or would read as a way out of the folder.
_UNUSABLE = re.compile(r'[<>:"|?*\\]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)|^$', re.IGNORECASE)
_TOO_LARGE = f"A skill may have at most {MOST_FILES} files and {MOST_BYTES // 1_000_000} MB."

Entry = tuple[str, Callable[[], IO[bytes]]]


def read_path(path: Path) -> Skill:
    """A file named SKILL.md brings nothing else from its folder. Raises Refusal."""
    try:
        if path.is_dir():
            return _assembled(_in_folder(path), path.resolve().name)
        if not path.is_file():
            raise Refusal(f"There is no file or folder {path}.")
        with path.open("rb") as file:
            return read_bytes(
                file.read(MOST_BYTES + 1), path.resolve().parent.name if path.name == SKILL_FILE else path.stem
            )
    except OSError as error:
        raise Refusal(f"Can't read {path}: {error.strerror}.") from None


def read_bytes(data: bytes, name: str = "") -> Skill:
    """A zip or a SKILL.md, as uploaded. Raises Refusal."""
    if len(data) > MOST_BYTES:
        raise Refusal(_TOO_LARGE)
    if not data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return parse(decoded(data), folder=name)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return _assembled(_in_zip(archive), name)
    except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError, ValueError):
        raise Refusal("That zip is damaged or encrypted.") from None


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
        folders[:] = [name for name in folders if name not in _LITTER]
        for path in (Path(folder, name) for name in (*folders, *names)):
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                raise Refusal(f"{path.name} is a link or a device. A skill holds plain files only.")
            if path.is_file():
                yield path.relative_to(root).as_posix(), partial(io.FileIO, path)


def _in_zip(archive: zipfile.ZipFile) -> Iterator[Entry]:
    for member in archive.infolist():
        if stat.S_ISLNK(member.external_attr >> 16):
            raise Refusal("That zip holds a link. A skill holds plain files only.")
        # Only these are unpacked a bounded piece at a time.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Refusal("That zip is compressed in an unusual way. Unpack it, and import the folder.")
        if not (name := member.filename.replace("\\", "/").removeprefix("./")).endswith("/") and name:
            yield name, partial(archive.open, member)


def _assembled(entries: Iterable[Entry], name: str) -> Skill:
    files: dict[PurePosixPath, bytes] = {}
    room = MOST_BYTES
    for path, opened in entries:
        if _LITTER.intersection(parts := path.split("/")):
            continue
        if not path.isprintable() or len(path.encode()) > 200 or any(map(_UNUSABLE.search, parts)):
            raise Refusal(f"{shortened(ascii(path), 80)} is not a usable name for a skill's file.")
        with opened() as file:
            files[PurePosixPath(path)] = data = file.read(room + 1)
        if (room := room - len(data)) < 0 or len(files) > MOST_FILES:
            raise Refusal(_TOO_LARGE)
    folded = {PurePosixPath(str(path).casefold()) for path in files}
    if len(folded) < len(files) or any(folded.intersection(path.parents) for path in folded):
        raise Refusal("Two of the skill's files have the same name.")

    mains = [path for path in files if path.name.upper() == SKILL_FILE.upper()]
    outermost = [main for main in mains if all(other.is_relative_to(main.parent) for other in mains)]
    if not outermost:
        raise Refusal("That holds several skills. Import them one by one." if mains else f"That holds no {SKILL_FILE}.")
    text, root = decoded(files.pop(outermost[0])), outermost[0].parent
    others = {str(path.relative_to(root)): data for path, data in files.items() if path.is_relative_to(root)}
    return parse(text, others, root.name or name)
