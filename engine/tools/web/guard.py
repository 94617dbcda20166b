"""Decides which addresses a model or a page may reach. Callers connect to the very addresses that it approved."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TYPE_CHECKING

from engine.faults import local_fault
from engine.values import Refusal
from purser_common.language import phrase

if TYPE_CHECKING:
    from yarl import URL

Resolver = Callable[[str], Awaitable[list[str]]]  # a host's addresses, or OSError

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Not public, although some versions of Python say so: protocol assignments, and Azure's service for its own machines.
_SPECIAL = (ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32"))


async def system_resolver(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


def is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        inner = IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else address.ipv4_mapped
        if inner := inner or address.sixtofour:
            return is_public(inner)
        return address in _GLOBAL_UNICAST and address.is_global
    return address.is_global and not address.is_multicast and not any(address in network for network in _SPECIAL)


def in_domains(host: str, domains: Sequence[str]) -> bool:
    """Whether `host` is in or under one of `domains`. An empty list allows everything."""
    host = host.lower().rstrip(".")
    return not domains or any(host == domain or host.endswith(f".{domain}") for domain in domains)


def web_address(text: str) -> "URL":
    """Parses an address. One with no scheme is taken as https."""
    from yarl import URL

    text = text.strip()
    try:
        url = URL(text if re.match(r"[a-z][a-z0-9+.-]*:(?!\d)", text, re.IGNORECASE) else f"https://{text}")
    except ValueError:
        raise Refusal(phrase("That is not a valid web address.")) from None
    if url.scheme not in ("http", "https") or not url.raw_host:
        raise Refusal(phrase("Only http and https addresses can be opened."))
    if url.user or url.password:
        raise Refusal(phrase("An address with a user name or password can't be opened."))
    return url


class Guard:
    def __init__(self, allow_private: Sequence[str], domains: Sequence[str], resolver: Resolver) -> None:
        self._networks = [ip_network(entry) for entry in allow_private if "/" in entry]
        self._hosts = {entry for entry in allow_private if "/" not in entry}
        self._domains = domains
        self._resolver = resolver

    async def addresses(self, host: str) -> list[str]:
        """The addresses of `host`, if every one of them is allowed. Otherwise a Refusal."""
        if not in_domains(host, self._domains):
            raise Refusal(
                phrase(
                    "{host} is not among the allowed domains: {domains}.", host=host, domains=", ".join(self._domains)
                )
            )
        try:
            addresses = await self._resolver(host)
        except (OSError, ValueError) as error:
            if local_fault(error):
                raise
            addresses = []
        if not addresses:
            raise Refusal(phrase("The host {host} was not found.", host=host))
        if host.lower().rstrip(".") not in self._hosts and not all(map(self._allows, addresses)):
            raise Refusal(
                phrase(
                    "{host} is a private address. An admin can list it in allow_private under [internet].", host=host
                )
            )
        return addresses

    def _allows(self, text: str) -> bool:
        address = ip_address(text)
        return is_public(address) or any(address in network for network in self._networks)
