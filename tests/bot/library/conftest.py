from tests.bot.operations.conftest import cli  # noqa: F401
from tests.bot.web.console.conftest import visitor  # noqa: F401
