"""These open no socket."""

from ipaddress import ip_address

import pytest
from pydantic import ValidationError

from engine.tools.web.guard import Guard, is_public, web_address
from engine.tools.web.settings import WebSettings
from engine.values import Refusal

PUBLIC = "93.184.216.34"


def guard(*addresses, allow=(), domains=()):
    async def resolver(host):
        return list(addresses)

    return Guard(WebSettings(allow_private=allow).allow_private, domains, resolver)


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.1.1", "100.64.0.1", "224.0.0.1"),
        *("192.0.0.200", "::1", "::", "fe80::1%1", "fd00::1", "fec0::1", "ff0e::1", "::ffff:10.0.0.1", "::10.0.0.1"),
        *("64:ff9b::10.0.0.1", "64:ff9b:1::1", "2002:a00:1::", "2001::1"),
    ],
)
def test_not_public(address):
    assert not is_public(ip_address(address))


@pytest.mark.parametrize("address", [PUBLIC, f"64:ff9b::{PUBLIC}", "2606:2800:220:1::1"])
async def test_public(address):
    assert await guard(address).addresses("a.test") == [address]


async def test_one_private_address_among_public_ones_refuses_the_host():
    with pytest.raises(Refusal, match="private"):
        await guard(PUBLIC, "10.0.0.1").addresses("a.test")


@pytest.mark.parametrize("entry", ["10.0.0.0/8", "10.0.0.1", "Wiki.Test."])
async def test_a_listed_host_or_network_is_allowed_and_no_other(entry):
    assert await guard("10.0.0.1", allow=[entry]).addresses("wiki.test") == ["10.0.0.1"]
    with pytest.raises(Refusal, match="private"):
        await guard("192.168.0.1", allow=[entry]).addresses("sub.wiki.test")


async def test_a_domain_covers_its_subdomains_only():
    limited = guard(PUBLIC, domains=["a.test"])
    assert await limited.addresses("www.A.test.") == [PUBLIC]
    for host in ("nota.test", "a.test.b.test"):
        with pytest.raises(Refusal, match="allowed domains"):
            await limited.addresses(host)


@pytest.mark.parametrize(
    "text", ["file:///a", "javascript:go()", "ftp://a.test", "", "http://", "http://u:p@a.test", "http://["]
)
def test_only_plain_web_addresses(text):
    with pytest.raises(Refusal):
        web_address(text)


def test_the_scheme_may_be_left_out():
    assert str(web_address(" a.test:8443/x ")) == "https://a.test:8443/x"


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"search": "SearXNG"}, "needs search_url"),
        ({"search": "brave", "search_usd": 0}, "needs search_key"),
        ({"search": "tavily", "search_key": "hush"}, "needs search_usd"),
        ({"search_usd": "$11"}, "less than or equal to 10"),
        ({"search_key": "hush"}, "needs search ="),
        ({"search_key": "hush\nx"}, "character"),
        ({"search_url": "searx.test"}, "http or https"),
        ({"allow_private": ["http://wiki.test"]}, "host name"),
        ({"allow_private": ["10.0.0.0/33"]}, "network"),
        ({"allow_private": ["wiki.test:80"]}, "port"),
    ],
)
def test_settings_say_what_is_wrong(settings, error):
    with pytest.raises(ValidationError, match=error) as raised:
        WebSettings(**settings)
    assert "hush" not in str(raised.value)
