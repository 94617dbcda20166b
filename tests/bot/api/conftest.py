from tests.bot.console.conftest import visitor  # noqa: F401
