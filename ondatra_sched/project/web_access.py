"""Opens URLs through the proxies, and with the certificates, that a project's variables name."""

import ssl
from functools import cached_property
from http.client import HTTPResponse, HTTPSConnection
from urllib import request
from urllib.parse import urlsplit

from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment


def opener_for(url: str, environment: Environment) -> request.OpenerDirector:
    """Return an opener for the URL. By itself, urllib would not see the variables of `.env`."""
    named = sorted(environment.variables().items())  # a name in lower case comes later, and wins
    proxies = {name[:-6].lower(): value for name, value in named if name.lower().endswith("_proxy") and value}
    handlers: list[request.BaseHandler] = [_Https(environment)]
    if proxies or request.getproxies_environment():  # or else the system's own settings count
        host = urlsplit(url).netloc.rpartition("@")[2]
        is_direct = request.proxy_bypass_environment(host, proxies)  # type: ignore[attr-defined]
        handlers.append(request.ProxyHandler({} if is_direct else proxies))
    return request.build_opener(*handlers)


class _Https(request.HTTPSHandler):
    """Reads the certificates only once it needs them, since that is slow."""

    def __init__(self, environment: Environment) -> None:
        request.AbstractHTTPHandler.__init__(self)
        self._environment = environment

    def https_open(self, req: request.Request) -> HTTPResponse:
        return self.do_open(HTTPSConnection, req, context=self._tls)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        import certifi

        context = ssl.create_default_context()
        # The Python of python.org has no root certificates on macOS.
        bundle = self._environment.path("SSL_CERT_FILE") or certifi.where()
        try:
            context.load_verify_locations(bundle, self._environment.path("SSL_CERT_DIR") or None)
        except OSError as error:
            raise OndatraError(f"cannot read the certificates in {bundle}: {error.strerror}") from None
        return context
