"""pyproject.toml declares what the packages import, and the default install holds nothing else."""

import ast
import sys
import tomllib
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
PACKAGES = SETTINGS["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
NOT_FOR_USERS = ("bench", "dev")
NEEDED_WITHOUT_AN_IMPORT = {
    "aiosqlite": "SQLAlchemy loads it by the database's URL",
    "pandas": "agents are told that Python has it, and the bubblewrap sandbox uses Purser's own Python",
    "tzdata": "zoneinfo reads it where the system has no time zones, and the web search reads its list of countries",
}


def names(requirements):
    return {canonicalize_name(Requirement(requirement).name) for requirement in requirements}


DEFAULT = names(SETTINGS["project"]["dependencies"])
EXTRAS = {extra: names(listed) for extra, listed in SETTINGS["project"]["optional-dependencies"].items()}


@cache
def imported():
    """Maps each distribution that is imported, at the top of a file or inside a function, to one such file."""
    installed, found = packages_distributions(), {}
    for file in (file for package in PACKAGES for file in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            modules += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            for top in {module.partition(".")[0] for module in modules} - {*sys.stdlib_module_names, *PACKAGES}:
                found[canonicalize_name(installed.get(top, [top])[0])] = file.relative_to(ROOT).as_posix()
    return found


def test_all_that_is_imported_is_declared():
    declared = DEFAULT.union(*(listed for extra, listed in EXTRAS.items() if extra not in NOT_FOR_USERS))
    assert {name: file for name, file in imported().items() if name not in declared} == {}


def test_the_default_install_holds_only_what_is_needed():
    assert DEFAULT - imported().keys() == NEEDED_WITHOUT_AN_IMPORT.keys()
