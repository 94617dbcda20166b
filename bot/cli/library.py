"""`purser library`. A running gateway sees each change from the next turn on."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.common import ConfigOption, ask, do, load_config, open_engine, operator
from bot.cli.groups import JsonOption, group_with_json
from bot.cli.printing import print_table, utf8_stdout
from engine.values import Refusal

if TYPE_CHECKING:
    from bot.actions.library.adding import Outcome
    from engine.services import Services

_OWNERS = '"everyone", a person such as telegram:123, a group such as group:slack:C123, or "me" at this terminal.'
Owner = Annotated[str, typer.Option("--for", metavar="OWNER", help=f"Whose library: {_OWNERS}")]
_LITTER = ("thumbs.db", "desktop.ini", "__macosx")


def list_libraries(config: ConfigOption = None, as_json: JsonOption = False) -> None:
    from bot.actions.library import owners

    shelves = [shelf for shelf in ask(config, owners.readable) if shelf.documents]
    if as_json:
        print(json.dumps([vars(shelf) for shelf in shelves]))
    elif shelves:
        rows = [(one.owner, f"{one.documents:,}", f"{one.passages:,}", f"{one.characters:,}") for one in shelves]
        figures = ("Documents", "Passages", "Characters")
        print_table(("Library", *figures), rows, figures=figures, loose="Library")
    else:
        print("No library has a document yet. Add some with: purser library add PATH --for everyone")


app = group_with_json("Add, list, search and remove the documents that chats and runs can search.", list_libraries)


@app.command("list")
def list_documents(owner: Owner = "", config: ConfigOption = None, as_json: JsonOption = False) -> None:
    """List the libraries, or with --for one library's documents."""
    from bot.actions.library import documents

    if not owner:
        return list_libraries(config, as_json)
    _, found = ask(config, documents.listed, _owner(config, owner))
    if as_json:
        print(json.dumps([{key: value for key, value in vars(one).items() if key != "key"} for one in found]))
    elif found:
        rows = [(one.name, str(one.version), f"{one.passages:,}") for one in found]
        print_table(("Name", "Version", "Passages"), rows, figures=("Version", "Passages"), loose="Name")
    else:
        print("This library is empty.")
    return None


@app.command()
def add(
    sources: Annotated[list[str], typer.Argument(metavar="PATH_OR_LINK...", help="Files, folders and links.")],
    owner: Owner = "me",
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove the documents whose files have left a folder.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Add documents, or new versions of them. A file that has not changed is passed over."""
    from bot.actions.library import embedding

    owner, links = _owner(config, owner), [source for source in sources if "://" in source]
    paths = [Path(source).expanduser() for source in sources if source not in links]
    files = [found for path in paths for found in _files_at(path)]
    if not (files or links):
        raise Refusal("There is no file there to add. Nothing was changed.")

    async def work() -> Counter[str]:
        async with open_engine(config, load_config(config)) as engine:
            outcomes = await _add(engine.services, owner, files, links)
            counts: Counter[str] = Counter(one.state for one in outcomes)
            for folder in filter(Path.is_dir, paths if prune else ()):
                counts["removed"] += await _prune(engine.services, owner, folder, [name for name, _ in files])
            _say(f"{owner}: {', '.join(f'{count:,} {state}' for state, count in counts.items())}.")
            await embedding.embed(engine.services, operator(), [one.document for one in outcomes if one.document])
            return counts

    if asyncio.run(work())["refused"]:
        raise typer.Exit(1)


@app.command()
def remove(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A document's name or link.")],
    owner: Owner = "me",
    config: ConfigOption = None,
) -> None:
    """Remove a document."""
    from bot.actions.library import documents

    _say(f"Removed {do(config, documents.remove_named, _owner(config, owner), name).name}.")


@app.command()
def search(
    words: Annotated[list[str], typer.Argument(metavar="WORDS...", help="What to look for.")],
    owner: Owner = "me",
    config: ConfigOption = None,
) -> None:
    """Print the best passages of a library and of everyone's. It goes by words, and calls no model."""
    from bot.actions.context import Context
    from bot.actions.library import documents
    from engine.requester import Requester

    def masked(context: Context, by: Requester, whose: str) -> str:
        found = documents.search(context, by, whose, " ".join(words))
        return context.mask("\n\n".join(f"==> {hit.where} <==\n{hit.text}" for hit in found))

    _say(ask(config, masked, _owner(config, owner)) or "Nothing was found.")


@app.command()
def embed(config: ConfigOption = None) -> None:
    """Make the embeddings that any document lacks, as after a change of model. The calls are paid for."""
    from bot.actions.library import embedding
    from bot.cards.text import counted

    async def work() -> int:
        async with open_engine(config, load_config(config)) as engine:
            return await embedding.embed_all(engine.services, operator())

    print(f"Embedded {counted(count, 'document')}." if (count := asyncio.run(work())) else "None lacks its embeddings.")


def _owner(config: Path | None, given: str) -> str:
    from bot.actions.library import owners

    return ask(config, owners.find, given)


def _say(text: str) -> None:
    from channels.terminal.screen import harmless

    print(harmless(text), file=utf8_stdout(), flush=True)


async def _add(services: "Services", owner: str, files: list[tuple[str, Path]], links: list[str]) -> "list[Outcome]":
    from bot.actions.library import adding

    wanted = [adding.Wanted.file(name, partial(asyncio.to_thread, _content, path)) for name, path in files]
    wanted += [adding.Wanted.link(services, operator(), link) for link in links]
    outcomes = []
    async for one in adding.add(services, operator(), owner, wanted):
        outcomes.append(one)
        if one.state != "unchanged":
            said = " ".join(one.document.notes) if one.document else one.reason
            _say(services.mask(f"{one.state.capitalize()} {one.name}{said and ': '}{said}"))
    return outcomes


async def _prune(services: "Services", owner: str, folder: Path, present: list[str]) -> int:
    from bot.actions.library import adding

    removed = 0
    async for document in adding.prune(services, operator(), owner, _own_name(folder), present):
        _say(f"Removed {document.name}")
        removed += 1
    return removed


def _own_name(folder: Path) -> str:
    return folder.resolve().name


def _files_at(path: Path) -> Iterator[tuple[str, Path]]:
    """Each file with its document's name, which for a folder's begins with the folder's own."""
    try:
        if path.is_dir():
            yield from _files_in(path, _own_name(path))
        else:
            path.stat()
            yield path.name, path
    except OSError as error:  # to go on would let --prune take an unreadable folder for an empty one
        raise Refusal(f"Can't read {error.filename}: {error.strerror}. Nothing was changed.") from None


def _files_in(folder: Path, name: str) -> Iterator[tuple[str, Path]]:
    """Leaves out hidden files, Office's lock files, and links, which could lead out of the folder."""
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$")) or path.name.lower() in _LITTER:
            continue
        if path.is_symlink():
            _say(f"Passed over {name}/{path.name}: It is a symbolic link.")
        elif path.is_dir():
            yield from _files_in(path, f"{name}/{path.name}")
        elif path.is_file():
            yield f"{name}/{path.name}", path


def _content(path: Path) -> bytes:
    from engine.files.sources.intake import MAX_SOURCE_BYTES

    try:
        with path.open("rb") as file:
            return file.read(MAX_SOURCE_BYTES + 1)  # enough for a larger file to be refused
    except OSError as error:
        raise Refusal(f"{error.strerror}.") from None
