import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def test_the_wheel_holds_every_file_of_the_packages(tmp_path, monkeypatch):
    build = pytest.importorskip("hatchling.build")
    monkeypatch.chdir(ROOT)
    with zipfile.ZipFile(tmp_path / build.build_wheel(str(tmp_path))) as wheel:
        packed = set(wheel.namelist())
    files = (
        file
        for package in ("bot", "channels", "engine", "purser_common")
        for file in (ROOT / package).rglob("*")
        if file.is_file()
    )
    needed = {file.relative_to(ROOT).as_posix() for file in files if file.suffix != ".pyc" and file.name[0] != "."}
    assert {"engine/prompts/plan.txt", "engine/blueprints/shipped/default.toml"} <= needed
    assert needed - packed == set()
