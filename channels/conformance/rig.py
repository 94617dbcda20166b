"""Puts a driver, the scripted model and a gateway together, once for all the cases."""

import socket
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from channels import builtin
from channels.base import Capabilities
from channels.conformance.driver import Driver
from channels.conformance.gateway import Gateway
from channels.conformance.model import Model
from channels.conformance.people import Person
from channels.conformance.waiting import until

ADMIN, STRANGER = "olga", "eve"
# Each case has members of its own, so that one case's failure leaves no question or backlog in another's chat.
MEMBERS = ("ada", "ben", "cleo", "dan", "fay", "gus", "hana", "ivo", "jo", "kim", "lev", "mia")
FIRST_CAP_USD = 0.001  # less than any call's worst case, so that every `run` has to ask


@dataclass(frozen=True)
class Rig:
    driver: Driver
    capabilities: Capabilities
    model: Model
    gateway: Gateway
    people: dict[str, Person]

    @classmethod
    async def open(cls, kind: type[Driver], folder: Path, stack: AsyncExitStack) -> Self:
        """Starts all but the gateway. Closing `stack` ends everything."""
        listen = f"127.0.0.1:{_reserved_port(stack)}"
        (folder / "platform").mkdir()
        driver, model = kind(folder / "platform", f"http://{listen}"), Model()
        await stack.enter_async_context(model.serving())
        await driver.start(stack)
        people = {name: Person(driver, await driver.add_person(name)) for name in (ADMIN, STRANGER, *MEMBERS)}
        section = driver.section() | {"admins": [people[ADMIN].id], "allow": [people[name].id for name in MEMBERS]}
        name = kind.channel.name
        config = _config(model, listen) | ({name: section} if name in builtin.NAMES else {"channels": {name: section}})
        gateway = Gateway(folder, config, driver.environment)
        stack.callback(gateway.kill)
        capabilities = kind.channel.capabilities_for(kind.channel.Settings.model_validate(section))
        return cls(driver, capabilities, model, gateway, people)

    @asynccontextmanager
    async def flooded(self, seconds: int) -> AsyncIterator[None]:
        await until(lambda: not self.gateway.unsent(), "earlier messages to be sent and recorded")
        await self.driver.flood(seconds)
        try:
            yield
        finally:
            await self.driver.flood(None)


def _config(model: Model, listen: str) -> dict[str, Any]:
    direct = {"pipeline": "direct", "evidence": "off", "execute": {"tools": ["send_file"]}}
    return {
        "timezone": "UTC",
        "web": {"listen": listen, "public_url": f"http://{listen}"},
        "models": {"default": model.settings()},
        "chat": {"stream": False},  # a draft would make it a matter of timing how many sends a reply takes
        "blueprints": {"default": direct | {"budget": {"cap_usd": FIRST_CAP_USD}}, "quick": direct},
    }


def _reserved_port(stack: AsyncExitStack) -> int:
    """On Linux, a bound socket that doesn't listen keeps others off the port, and still lets the gateway have it."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    port: int = holder.getsockname()[1]
    if sys.platform != "linux":
        holder.close()
    return port
