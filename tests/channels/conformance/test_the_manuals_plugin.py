"""The channel and the driver in docs/channels.md, tested as a plug-in's author would: in a pytest of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

PAGE = Path(__file__).parents[3] / "docs" / "channels.md"

# Each mistake, as a change to the manual's channel, with the case that has to find it.
MISTAKES = {
    "a_kill_before_storing": ("await self.receive([incoming])", "asyncio.create_task(self.receive([incoming]))"),
    "a_kill_after_sending": ("replies/{idempotency_key}", "replies/{uuid.uuid4()}"),
    "no_text_pings": ("defused(to_plain(piece.markdown))", "piece.markdown"),
    "a_flood_wait": ('float(response.headers["Retry-After"])', "0.1"),
    "a_message_that_is_delivered_twice": ("key=note.id", "key=str(uuid.uuid4())"),
    "a_file_goes_each_way": ("file.path.read_bytes()", "file.path.read_text('utf-8').encode()"),
    "a_long_answer": ('"files": files}', '"files": files}; reply["text"] = reply["text"].replace("Line7end", "")'),
}


def run_the_suite(folder, mistakes=(), patience=None):
    """Returns each case's outcome, and pytest's report."""
    channel, driver, *_ = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
    for right, wrong in mistakes:
        assert right in channel
        channel = channel.replace(right, wrong)
    (folder / "purser_notes.py").write_text(f"import asyncio, uuid\n{channel}" if mistakes else channel)
    (folder / "test_notes.py").write_text(driver)
    if patience:
        (folder / "conftest.py").write_text(
            f"from channels.conformance import waiting\nwaiting.PATIENCE_SECONDS = {patience}"
        )
    (metadata := folder / "purser_notes-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: purser-notes\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[purser.channels]\nnotes = purser_notes:Notes")
    report = subprocess.run(
        [sys.executable, "-m", "pytest", "-v", "--tb=short", f"--basetemp={folder / 'temp'}", "test_notes.py"],
        cwd=folder,
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},  # the suite must need pytest alone
        capture_output=True,
        text=True,
    ).stdout
    return dict(re.findall(r"::test_(\w+) ([A-Z]+)\b", report)), report


def test_it_passes_every_case(tmp_path):
    outcomes, report = run_the_suite(tmp_path)
    assert set(outcomes.values()) == {"PASSED"}, report


def test_each_mistake_fails_its_own_case_and_no_other(tmp_path):
    outcomes, report = run_the_suite(tmp_path, MISTAKES.values(), patience=30)
    expected = {name: "FAILED" if name.startswith(tuple(MISTAKES)) else "PASSED" for name in outcomes}
    assert outcomes == expected, report
    assert list(outcomes.values()).count("FAILED") == len(MISTAKES), report
