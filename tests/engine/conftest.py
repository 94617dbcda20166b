import pytest
from structlog.testing import capture_logs

from tests.engine.harness import SETTINGS, Rig, install_tools


@pytest.fixture
def test_tools(tmp_path_factory, monkeypatch):
    monkeypatch.syspath_prepend(install_tools(tmp_path_factory.mktemp("site")))
    with capture_logs():  # one of them can't be loaded, and drawing its traceback is slow
        yield


@pytest.fixture
async def rig(tmp_path, test_tools, database_url):
    rig = Rig(tmp_path / "data", {**SETTINGS, "database_url": database_url})
    yield rig
    await rig.close()
    assert not rig.model.malformed
