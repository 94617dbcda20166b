"""Makes and restores backups. A backup always holds a SQLite file, and restores into SQLite or Postgres."""

import asyncio
import sqlite3
import time
import zlib
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from pydantic import ValidationError
from sqlalchemy import Connection, select, update
from sqlalchemy.exc import DatabaseError

from bot.actions.backup import archives, copying, moving, revocations
from bot.actions.backup.archives import JOB_FOLDERS
from bot.actions.backup.moving import DATABASE
from bot.actions.backup.revocations import Revocations
from channels.messages import Outgoing
from engine.files import folders
from engine.presence import SHARED_FOLDER
from engine.requester import Requester
from engine.secrets import KEY_FILE
from engine.store import facts
from engine.store.migrate import snapshot
from engine.store.opening import open_store
from engine.store.tables import outbox
from engine.values import Refusal, Value

MANIFEST = "purser-backup.json"
FORMAT = 1
_A_PROGRAM = Requester(person="program", admin=True, place="program")


class Manifest(Value):
    format: int
    made_at: float
    data_dir: str


class Restored(Manifest):
    revocations: Revocations


async def back_up(data_dir: Path, database_url: str | None, to: Path, *, make_folder: bool = False) -> list[str]:
    """Writes a backup, and returns the names of the files that were left out."""
    if not database_url and not (data_dir / DATABASE).exists():
        raise Refusal(f"There is no database in {data_dir} to back up.")
    if any(to.parent.resolve().is_relative_to((data_dir / name).resolve()) for name in JOB_FOLDERS):
        raise Refusal("A backup can't go into a folder that it holds. Choose another place.")
    if make_folder:
        _make_folder(to.parent)
    manifest = Manifest(format=FORMAT, made_at=time.time(), data_dir=str(data_dir))
    with archives.creating(to) as archive, TemporaryDirectory(prefix=".purser-", dir=to.parent) as scratch:
        try:
            await _snapshot(data_dir, database_url, database := Path(scratch, DATABASE))
        except (sqlite3.Error, DatabaseError) as error:
            raise Refusal(f"Can't copy the database: {getattr(error, 'orig', error)}. No archive was made.") from None
        archive.writestr(MANIFEST, manifest.model_dump_json())
        # Files are packed after the database is copied, so that every file that it refers to is in the archive.
        return await asyncio.to_thread(_pack, archive, database, data_dir)


async def restore(
    file: Path, data_dir: Path, database_url: str | None, *, old_data: Path | None = None, by: Requester = _A_PROGRAM
) -> Restored:
    """Restores a backup into an empty data folder and database. The whole archive is checked first.

    People who were removed since the backup stay out, and revoked tokens stay revoked, if the data that is being
    replaced is found nearby or named as `old_data`.
    """
    by.require_admin()
    if await asyncio.to_thread(file.is_dir):
        raise Refusal(f"{file} is a folder. Name one archive in it, such as the newest purser-….zip.")
    try:
        await asyncio.to_thread(data_dir.mkdir, mode=0o700, parents=True, exist_ok=True)
        with moving.exclusive_access(data_dir), folders.scratch(".restoring-", data_dir) as staged:
            _require_empty(data_dir, with_database=not database_url)
            manifest = await asyncio.to_thread(_unpack, file, staged, data_dir)
            revoked = await asyncio.to_thread(_keep_out, staged, data_dir, manifest, old_data, by)
            if database_url:
                await moving.load(staged / DATABASE, data_dir, database_url)
            # The database goes last: with it in place, the restore is complete.
            for name in (*JOB_FOLDERS, KEY_FILE, *(() if database_url else (DATABASE,))):
                _put_in_place(staged / name, data_dir / name)
            return Restored(**dict(manifest), revocations=revoked)
    except OSError as error:
        raise Refusal(f"Can't restore {file} into {data_dir}: {error.strerror}.") from None


def _make_folder(folder: Path) -> None:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except FileExistsError:
        raise Refusal(f"{folder} is a file, and not a folder. Move it, or choose another place.") from None
    except OSError as error:
        raise Refusal(f"Can't make the folder {folder}: {error.strerror}. No archive was made.") from None


async def _snapshot(data_dir: Path, database_url: str | None, to: Path) -> None:
    if not database_url:
        return await asyncio.to_thread(snapshot, data_dir / DATABASE, to)

    def copy(source: Connection) -> None:
        to.unlink(missing_ok=True)  # a read that loses its connection begins again
        with copying.sqlite_file(to) as target:
            copying.copy(source, target, copying.tally(source))

    async with open_store(data_dir, database_url) as store:
        return await store.read(copy)


def _pack(archive: ZipFile, database: Path, data_dir: Path) -> list[str]:
    archive.write(database, DATABASE)
    if (data_dir / KEY_FILE).exists():
        archive.write(data_dir / KEY_FILE, KEY_FILE)
    of_jobs = [folder for name in JOB_FOLDERS for folder in sorted(data_dir.glob(f"{name}/*"))]
    return [name for folder in of_jobs for name in archives.add_folder(archive, data_dir, folder)]


def _require_empty(data_dir: Path, *, with_database: bool) -> None:
    files = (KEY_FILE, *((DATABASE, f"{DATABASE}-wal") if with_database else ()))
    taken = [name for name in files if (data_dir / name).exists()]
    if taken := taken + [name for name in JOB_FOLDERS if any(data_dir.glob(f"{name}/*"))]:
        raise Refusal(
            f"{data_dir} already holds {', '.join(taken)}, and a restore overwrites nothing. "
            "Move what is named here out of that folder, or set another data_dir, and run this again.",
            code="data_dir_not_empty",
        )


def _unpack(file: Path, into: Path, data_dir: Path) -> Manifest:
    try:
        with ZipFile(file) as archive:
            manifest = Manifest.model_validate_json(archive.read(MANIFEST))
            if manifest.format > FORMAT:
                raise Refusal(
                    "This backup was made by a newer Purser. Upgrade Purser to restore it.", code="newer_backup"
                )
            archive.getinfo(DATABASE)
            for entry in archive.infolist():
                top, slash, _ = entry.filename.partition("/")
                known = top in (JOB_FOLDERS if slash else (MANIFEST, DATABASE, KEY_FILE))
                if not (known and archives.is_safe(entry.filename)):
                    raise Refusal(f"{file} holds {entry.filename[:80]!r}, which no backup does. Nothing was restored.")
                archives.extract(archive, entry, into)
        with closing(sqlite3.connect(into / DATABASE)) as database:
            if database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise sqlite3.DatabaseError
        with copying.sqlite_file(into / DATABASE, keeps_copy=False) as connection:  # the archive is its copy
            _relocate(connection, manifest.data_dir, data_dir)
            facts.put(connection, SHARED_FOLDER, None)  # a cluster marks the new folder when it starts
    except (BadZipFile, zlib.error, EOFError, KeyError, ValidationError, sqlite3.DatabaseError):
        raise Refusal(
            f"{file} is damaged, or is not a backup of Purser's. Nothing was restored.", code="damaged_backup"
        ) from None
    return manifest


def _keep_out(staged: Path, data_dir: Path, manifest: Manifest, old_data: Path | None, by: Requester) -> Revocations:
    places = revocations.likely_places(data_dir, Path(manifest.data_dir))
    with copying.sqlite_file(staged / DATABASE) as connection:
        return revocations.carry_over(connection, by, list(places), old_data, scratch=staged)


def _relocate(connection: Connection, old: str, new: Path) -> None:
    """Points the files of unsent messages, which are stored as full paths, at the new data folder."""
    for row in connection.execute(select(outbox.c.id, outbox.c.message).where(outbox.c.state != "sent")).all():
        message = Outgoing.model_validate_json(row.message)
        files = tuple(
            file.model_copy(update={"path": new / str(file.path)[len(old) + 1 :].replace("\\", "/")})
            if str(file.path).startswith(old)
            else file
            for file in message.files
        )
        moved = message.model_copy(update={"files": files}).model_dump_json()
        connection.execute(update(outbox).filter_by(id=row.id).values(message=moved))


def _put_in_place(staged: Path, place: Path) -> None:
    if staged.exists():
        if place.is_dir():
            place.rmdir()  # it is empty
        staged.replace(place)
