"""Makes every request of litellm's follow the proxy variables and trust the system's certificates."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aiohttp import ClientSession

MAX_CONNECTIONS = 1000  # litellm's own number

_in_use: ContextVar["Connections | None"] = ContextVar("connections", default=None)


class Connections:
    """One engine's connections to its providers.

    litellm's clients belong to the whole process. If they held the connections, an engine in another event loop would
    cut off this one's calls, by using a client or by closing it.
    """

    def __init__(self) -> None:
        self._session: ClientSession | None = None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Sends the requests that litellm makes in the block over these connections."""
        token = _in_use.set(self)
        try:
            yield
        finally:
            _in_use.reset(token)

    def session(self) -> "ClientSession":
        if self._session is None or self._session.closed:
            self._session = _new_session()
        return self._session

    async def close(self) -> None:
        if self._session:
            await self._session.close()


def use_own_transport(litellm: Any) -> None:
    """Replaces the function from which all of litellm's routes get their transport.

    litellm has no setting for SOCKS or for the system's certificates, and only some of its routes take a client from
    the caller. Its other transports, which environment variables can choose, send a request again when the connection
    drops, and that would be a paid call without a reservation.
    """
    http = litellm.llms.custom_httpx

    class Transport(http.aiohttp_transport.LiteLLMAiohttpTransport):  # type: ignore[misc, name-defined]
        def get_valid_client_session(self) -> Any:
            connections = _in_use.get()  # None in a call that the host program makes itself
            return connections.session() if connections else super().get_valid_client_session()

    def transport(*_: object, **__: object) -> Any:
        return Transport(client=_new_session)

    handler = http.http_handler.AsyncHTTPHandler
    handler.create_async_transport = handler._create_async_transport = staticmethod(transport)
    handler.create_aiohttp_transport = staticmethod(transport)
    litellm.disable_aiohttp_trust_env = True  # the session chooses the proxy


def _new_session() -> "ClientSession":
    import aiohttp

    from purser_common.outbound.sessions import open_session

    return open_session(max_connections=MAX_CONNECTIONS, cookie_jar=aiohttp.DummyCookieJar())
