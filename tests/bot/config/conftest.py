import pytest

from bot.config import file, loading, providers
from engine.engine import Engine
from engine.values import Refusal


@pytest.fixture(autouse=True)
def _bare_environment(monkeypatch, tmp_path):
    for variable in (file.VARIABLE, *(pick.variable for pick in providers.PICKS)):
        monkeypatch.delenv(variable, raising=False)
    for variable in ("HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "config.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return loading.load(path)

    return load


@pytest.fixture
def complaint(load):
    """What is said about a config, whether reading it or opening the engine on it finds the fault."""

    async def complaint(content):
        try:
            config = load(content)
            async with Engine.open(config, config.data_dir):
                pytest.fail("the config was accepted")
        except Refusal as refusal:
            return str(refusal)

    return complaint
