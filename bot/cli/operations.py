"""Backup, restore, the move to Postgres and pruning, and one person's export and erasure."""

import asyncio
import os
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import ConfigOption, ask, do, load_config, open_engine, operator, storage
from engine.money import dollars
from engine.values import Refusal

if TYPE_CHECKING:
    from bot.actions.backup.revocations import Revocations
    from bot.records.personal_data import PersonalData

Who = Annotated[str, typer.Argument(metavar="PERSON", help="An id such as telegram:123.")]


def backup(
    to: Annotated[
        str,  # a Path would lose its last slash
        typer.Argument(metavar="[PLACE]", help="A folder, which is made if need be, or a new file such as all.zip."),
    ] = ".",
    config: ConfigOption = None,
) -> None:
    """Write the database, the key file and all jobs' files into one archive. Purser may be running."""
    from bot.actions.backup.backups import back_up

    path = Path(to).expanduser()
    if is_folder := path.is_dir() or not path.suffix or to.endswith(("/", os.sep)):
        path /= f"purser-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.zip"
    _report(path, asyncio.run(back_up(*storage(config), path, make_folder=is_folder)))


def restore(
    archive: Annotated[Path, typer.Argument(metavar="FILE", help="What `purser backup` wrote.")],
    config: ConfigOption = None,
    old_data: Annotated[
        Path | None,
        typer.Option(
            "--old-data",
            metavar="PATH",
            help="The data folder that is being replaced, or a later backup. Whoever it keeps out stays out.",
        ),
    ] = None,
) -> None:
    """Put a backup into an empty data folder and database."""
    from bot.actions.backup.backups import restore as put_back
    from bot.config import file

    data_dir, database_url = storage(config)
    old_data = old_data and old_data.expanduser()
    restored = asyncio.run(put_back(archive.expanduser(), data_dir, database_url, old_data=old_data, by=operator()))
    made_at = datetime.fromtimestamp(restored.made_at, UTC)
    print(f"Restored the backup of {made_at:%Y-%m-%d %H:%M} UTC into {data_dir}.")
    print("What was spent after that is in no limit, and work that was unfinished then goes on when Purser starts.")
    _report_revocations(restored.revocations)
    if file.find(config) is None:
        print(f"A backup holds no config. Copy yours to {file.usual_path()}, or run `purser init`.")


def migrate_db(config: ConfigOption = None) -> None:
    """Copy the SQLite database into the empty Postgres database that database_url names."""
    from bot.actions.backup import moving

    data_dir, database_url = storage(config)
    if not database_url:
        raise Refusal("Set database_url in the config first, to the Postgres database that the data should move to.")
    tally = asyncio.run(moving.to_postgres(data_dir, database_url))
    print(f"Copied {sum(tally.rows.values()):,} rows. Every table's count agrees, as do the ledger's totals.")
    print(f"Spent so far: {dollars(tally.spent)}. {data_dir / moving.DATABASE} is kept, but no longer used.")


def prune(config: ConfigOption = None) -> None:
    """Apply the retention settings now, and give the freed space back if Purser is not running."""
    from bot.actions.backup import moving
    from bot.actions.privacy import retention
    from engine.store.opening import open_store

    settings = load_config(config, needs_model=False)

    async def sweep() -> retention.Removed:
        async with open_store(settings.data_dir, settings.database_url) as store:
            return await retention.sweep(store, settings.data_dir, settings.retention, time.time())

    removed = asyncio.run(sweep())
    if settings.retention.file_days:
        print(f"Journals removed: {removed.journals:,}. Folders removed: {removed.folders:,}.")
    else:
        print("Nothing was removed: the config has no [retention].")
    if not settings.database_url:
        print("The database is compacted." if moving.compact(settings.data_dir) else _NOT_COMPACTED)


def export(
    who: Who, to: Annotated[Path, typer.Argument(metavar="FILE", help="A new ZIP file.")], config: ConfigOption = None
) -> None:
    """Write all that is held about someone into an archive."""
    from bot.actions.privacy.export import export_person
    from engine.store.opening import open_store

    data_dir, database_url = storage(config)
    path = to.expanduser()

    async def run() -> list[str]:
        async with open_store(data_dir, database_url) as store:
            return await export_person(store, data_dir, operator(), who, path)

    _report(path, asyncio.run(run()))


def erase(
    who: Who, yes: Annotated[bool, typer.Option("--yes", help="Don't ask.")] = False, config: ConfigOption = None
) -> None:
    """Erase all that is held about someone. Their spending stays in the totals, without their name."""
    from bot.actions.backup import moving
    from bot.actions.privacy import erasure
    from engine.store.opening import open_store

    data_dir, database_url = storage(config)

    async def run() -> "PersonalData":
        async with open_store(data_dir, database_url) as store:
            return await erasure.erase(store, data_dir, who, operator())

    if not yes:
        if (found := ask(config, erasure.preview, who)).shared:
            print("Each group conversation that they spoke in loses its whole history, for everyone in it.")
        typer.confirm(f"Erase {who} for good ({_counts(found)})?", abort=True)
    if (owner := do(config, erasure.end_sign_ins, who)) and (problem := asyncio.run(_revoke_tokens(config, owner))):
        print(f"Their tokens may not be revoked, so they should remove Purser in each service's settings. {problem}")
    print(f"Erased {who} ({_counts(asyncio.run(run()))}).")
    if not database_url and not moving.compact(data_dir):
        print(_NOT_COMPACTED)
    print("Backups, logs, the chat platform and a Memory Gateway keep their own copies.")
    for copy in sorted(data_dir.glob(f"{moving.DATABASE}{'' if database_url else '.schema-*'}")):
        print(f"So does this older database: {copy}")


async def _revoke_tokens(config: Path | None, owner: str) -> str | None:
    """Returns what went wrong, if anything did. An erasure goes on even where the config's secrets are not at hand."""
    try:
        async with open_engine(config, load_config(config)) as engine:
            return None if await engine.services.sign_ins.revoke_ended(owner=owner) else "A service did not confirm it."
    except Refusal as refusal:
        return str(refusal)


_NOT_COMPACTED = "Deleted text may linger in the database's free pages, until `purser prune` with Purser stopped."


def _counts(data: "PersonalData") -> str:
    return f"runs: {len(data.runs)}, conversations: {len(data.own)}, groups' histories: {len(data.shared)}"


def _report_revocations(found: "Revocations") -> None:
    if not found.sources:
        print("No later data of this installation was found, so people who were removed or erased since are back.")
        print("Before you start Purser, remove or erase them again, and revoke the same tokens again.")
        return
    print(f"Removals and revocations since the backup were taken from {' and '.join(found.sources)}.")
    if found.removed:
        print(f"Still removed: {', '.join(found.removed)}.")
    if found.demoted:
        print(f"Still not admins: {', '.join(found.demoted)}.")
    if found.tokens or found.keys:
        print(f"Tokens that stay revoked: {found.tokens}. Personal keys that stay deleted: {found.keys}.")
    if found.sign_ins:
        print(f"Sign-ins to MCP servers that stay ended: {found.sign_ins}.")
    for person in found.erased:
        print(f"The data of {person} was erased, and is back. Run: purser users erase {person}")


def _report(archive: Path, left_out: list[str]) -> None:
    for name in left_out:
        print(f"Left out, since it is not a plain readable file: {name!r}", file=sys.stderr)
    print(archive.absolute())
