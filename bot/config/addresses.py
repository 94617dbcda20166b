"""Where the console is, and the names that it answers to."""

from urllib.parse import quote, urlencode, urlsplit

from bot.config.schema import WebSettings

PREFIX = "/console"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_EVERY_INTERFACE = ("0.0.0.0", "::")


def origin(settings: WebSettings) -> str:
    if settings.public_url:
        public = urlsplit(settings.public_url.lower())
        usual_port = ":443" if public.scheme == "https" else ":80"
        return f"{public.scheme}://{public.netloc.rpartition('@')[2].removesuffix(usual_port)}"
    host, port = settings.host_and_port
    host = "127.0.0.1" if host in _EVERY_INTERFACE else host
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def sign_in_link(settings: WebSettings, code: str, then: str = "") -> str:
    """`then` is the console's page that the link leads on to."""
    return f"{origin(settings)}{PREFIX}/enter?code={code}{then and '&' + urlencode({'then': then})}"


def connect_page(server: str) -> str:
    return f"/account/connect?server={quote(server, safe='')}"


def redirect_uri(settings: WebSettings, server: str) -> str:
    """Where a service sends people after they have signed in. The OAuth client fills in the last part."""
    return f"{origin(settings)}{PREFIX}/account/connect/{quote(server, safe='')}/{{issuer_hash}}"


def is_secure(settings: WebSettings) -> bool:
    """Whether the console's address is one that OAuth allows: https, or this machine."""
    address = urlsplit(origin(settings))
    return address.scheme == "https" or address.hostname in _LOOPBACK


def is_own_host(settings: WebSettings, host_header: str) -> bool:
    """Whether a request's Host header names this console.

    Any other name that resolves to this machine would give a foreign page the console's origin.
    """
    try:
        name = urlsplit(f"//{host_header}").hostname
    except ValueError:
        return False
    return name in (*_LOOPBACK, settings.host_and_port[0].lower(), urlsplit(origin(settings)).hostname)
