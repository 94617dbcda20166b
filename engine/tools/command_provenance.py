"""Works out what a command read and wrote. The files that it wrote are seen; those that it read are those it names."""

import re
from contextlib import suppress
from fnmatch import filter as matching
from itertools import islice
from pathlib import Path, PurePosixPath

from engine.errors import ToolError
from engine.files import folders, paths
from engine.files.workspaces import OUTPUTS
from engine.schema.provenance import Provenance
from engine.tracing import literals

MOST_FILES = 5000  # that are looked at in a workspace
MOST_RECORDED = 200
MOST_SCRIPTS = 10
MOST_PATTERNS = 20
LONGEST_SCRIPT = 200_000

Snapshot = dict[str, tuple[int, int]]  # each file's time of change and size, by its path

_NOT_WORK = (".git", "__pycache__", "node_modules", ".venv", ".pytest_cache", ".cache")
_WORD = re.compile(r"[\w*./-]+")
_PATTERN = re.compile(r"\*\.\w|/\*|\w\*\.")
_EVERYTHING = re.compile(r"\b(?:grep|rg|cat|find)\b[^\n|;]{0,200} [.*](?!\S)")
_IMPORT = re.compile(r"^[ \t]*+(?:from|import) ([\w.]+)", re.MULTILINE)
_ADDS = re.compile(r">>|\bsed -i|\btee -a|['\"]a['\"]\)|mode=['\"]a")
_TEST = re.compile(r"(?:^|/)test_|[_.]test\.")
_TITLE = re.compile(r"(?:title|add_heading)[(=]\\?(['\"])([^\n\\]{1,200}?)\\?\1")


def snapshot(workspace: Path) -> Snapshot:
    files: Snapshot = {}
    with suppress(OSError):
        for found in islice(folders.walk(workspace, enters=lambda folder: folder.name not in _NOT_WORK), MOST_FILES):
            if found.kind == "file":
                files[found.path] = (found.status.st_mtime_ns, found.status.st_size)
    return files


def provenance(workspace: Path, command: str, before: Snapshot, *, network: bool) -> Provenance:
    after = snapshot(workspace)
    wrote = {
        name for name, status in after.items() if before.get(name) != status and not name.startswith(f"{OUTPUTS}/")
    }
    texts = [command]
    named: dict[str, None] = {}
    for text in texts:  # it grows by the scripts that are named
        for name in _named(text, after):
            if name not in named and _is_script(name) and not _TEST.search(name) and len(texts) <= MOST_SCRIPTS:
                with suppress(ToolError), paths.open_text(workspace, name) as file:
                    texts.append(file.read(LONGEST_SCRIPT))
            named[name] = None
    code = "\n".join(texts)
    read = [name for name in named if name in before and name not in wrote]
    # What a file held before it was replaced is gone, unless the command added to it or had nothing else to work on.
    if _ADDS.search(code) or all(map(_is_script, read)):
        read += [name for name in named if name in before and name in wrote]
    written = literals.joined(map(literals.in_script, texts))
    # A command such as `date` or `pytest` reports on the world, and one with an address brings something in.
    looks = not (written.inputs or written.constants or wrote) and all(map(_is_script, read))
    return Provenance(
        kind="found" if looks or (network and "://" in code) else "computed",
        read=tuple(read[:MOST_RECORDED]),
        wrote=tuple(sorted(wrote if len(wrote) <= MOST_RECORDED else {name.partition("/")[0] for name in wrote})),
        literals=written,
        titles=tuple(title for _, title in _TITLE.findall(code)) if wrote else (),
    )


def _is_script(name: str) -> bool:
    return name.lower().endswith(literals.SCRIPTS)


def _named(code: str, files: Snapshot) -> list[str]:
    """The files that some code names: by their path, their own name, their folder or a pattern."""
    if _EVERYTHING.search(code):
        return list(files)
    words = {word.removeprefix(f"{paths.SANDBOX_PATH}/").removeprefix("./") for word in _WORD.findall(code)}
    words |= {f"{module.rpartition('.')[2]}.py" for module in _IMPORT.findall(code)}
    words |= {f"{paths.SOURCES}/"} if paths.SOURCES in words else set()
    patterns = sorted(filter(_PATTERN.search, words))[:MOST_PATTERNS]
    matched = {name for pattern in patterns for name in matching(files, f"*{pattern.lstrip('*/')}")}
    return [
        name
        for name in files
        if name in matched or {name, PurePosixPath(name).name, f"{PurePosixPath(name).parent}/"} & words
    ]
