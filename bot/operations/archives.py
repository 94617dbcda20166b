"""Private ZIP files of the data folder. A command in a sandbox may have put anything into a workspace."""

import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from engine.tools.base import ToolError
from engine.tools.workspace import open_file
from engine.values import Refusal, new_id

JOB_FOLDERS = ("workspaces", "outgoing")  # each holds a folder for each job


@contextmanager
def creating(path: Path) -> Iterator[ZipFile]:
    """The file gets its name only once it is whole and on disk."""
    if os.path.lexists(path):
        raise Refusal(f"{path} exists already. Choose another name.")
    draft = path.with_name(f".{path.name}.{new_id()}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
                yield archive
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise Refusal(f"Can't write {path}: {error.strerror}. No archive was made.") from None
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def add_folder(archive: ZipFile, data_dir: Path, folder: Path) -> list[str]:
    """Adds a job's regular files, and returns the names of what it had to leave out."""
    left_out: list[Path] = []
    tree = os.walk(folder, onerror=lambda error: left_out.append(Path(error.filename)))
    for parent, folders, names in tree:
        left_out += [path for name in folders if (path := Path(parent, name)).is_symlink()]
        for path in (Path(parent, name) for name in names):
            name = path.relative_to(data_dir).as_posix()
            if path.is_symlink() or not is_safe(name) or not _add(archive, name, folder, path):
                left_out.append(path)
    return [path.relative_to(data_dir).as_posix() for path in left_out if os.path.lexists(path)]


def is_safe(name: str) -> bool:
    """Whether it stays inside the folder that it is unpacked into, on any system."""
    parts = name.split("/")
    odd = "\\" in name or not name.isprintable() or (os.name == "nt" and ":" in name)
    return not odd and all(part.strip(". ") for part in parts)


def extract(archive: ZipFile, entry: ZipInfo, into: Path) -> None:
    """Whatever the entry claims to be, it becomes a private regular file."""
    path = into / entry.filename
    path.parent.mkdir(parents=True, exist_ok=True)
    mode = 0o700 if entry.external_attr >> 16 & stat.S_IXUSR else 0o600
    with archive.open(entry) as source, open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        shutil.copyfileobj(source, file)


def _add(archive: ZipFile, name: str, folder: Path, path: Path) -> bool:
    try:
        with open_file(folder, path.relative_to(folder).as_posix()) as source:
            entry, mode = ZipInfo(name, time.localtime()[:6]), os.fstat(source.fileno()).st_mode
            entry.compress_type, entry.external_attr = ZIP_DEFLATED, (stat.S_IFREG | mode & stat.S_IRWXU) << 16
            with archive.open(entry, "w", force_zip64=True) as file:
                shutil.copyfileobj(source, file)
    except ToolError:
        return False
    return True
