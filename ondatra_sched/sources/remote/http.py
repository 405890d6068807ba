"""Mirrors a web address, and asks the server for it again only on the condition that it has changed."""

import gzip
import os
import re
import zlib
from base64 import b64encode
from email.message import Message
from email.utils import mktime_tz, parsedate_tz
from hashlib import blake2b
from http.client import HTTPException, HTTPResponse, IncompleteRead, InvalidURL
from urllib.error import HTTPError
from urllib.parse import quote, unquote, urlsplit
from urllib.request import Request

from ondatra_sched import __version__
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.local_network import local_network_hint
from ondatra_sched.project.web_access import opener_for
from ondatra_sched.sources.remote import mirror as mirrors
from ondatra_sched.sources.remote.mirror import LeftToDuckDB, Listed, Mirror

_SILENT_SECONDS = 60
_CHUNK_BYTES = 1 << 20
_YOUNG_SECONDS = 2


def look(url: str, mirror: Mirror, environment: Environment, download: bool) -> Listed:
    """Make the mirror hold the body, even without `download`: only that tells if there is no ETag."""
    held, _, etag = mirror.tag(url).partition(" ")
    try:
        request = _request(url, etag, environment)
        opener = opener_for(url, environment)
        with opener.open(request, timeout=_SILENT_SECONDS) as response, mirror.draft() as draft:
            if response.status not in (200, 203):
                raise _failure(url, f"the server answered {response.status}, and not with the whole file")
            content = _download(url, response, draft)
            is_same = content == mirror.tag(url).partition(" ")[0]
            mirror.keep(url, f"{content} {_trusted_etag(response.headers)}", "" if is_same else draft)
    except HTTPError as error:
        error.close()
        if error.code != 304 or not etag:
            raise _failure(url, f"the server answered {error.code}") from None
        content = held
    except (IncompleteRead, EOFError):
        raise _failure(url, "its body was cut short") from None
    except (ValueError, InvalidURL):
        raise _failure(url, "the address is not valid") from None
    except (OSError, HTTPException, zlib.error) as error:
        cause = getattr(error, "reason", error)
        raise _failure(url, getattr(cause, "strerror", None) or str(cause)[:200]) from None
    return Listed(content, [url], os.path.getsize(mirror.path(url)))


def _request(url: str, etag: str, environment: Environment) -> Request:
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    path, query = (quote(part, safe="%/:=&?~+!$,;'@()*[]") for part in (parts.path, parts.query))
    request = Request(parts._replace(netloc=host, path=path, query=query, fragment="").geturl())
    request.add_header("User-Agent", f"ondatra-sched/{__version__}")
    if etag:  # If-Modified-Since would miss a rewrite in the same second
        request.add_header("If-None-Match", etag)
    if login:
        environment.hide(login.partition(":")[2])
        request.add_unredirected_header(
            "Authorization", f"Basic {b64encode(unquote(login).encode()).decode()}"
        )
    return request


def _download(url: str, response: HTTPResponse, path: str) -> str:
    """Write the body to a file, and return a hash of it."""
    if (response.length or 0) > mirrors.LARGEST_MIRROR:
        raise LeftToDuckDB
    # Some servers compress though they were not asked to. A reader unpacks a .gz file itself.
    is_packed = response.headers.get("Content-Encoding", "").lower() == "gzip"
    body = gzip.GzipFile(fileobj=response) if is_packed and urlsplit(url).path[-3:] != ".gz" else response
    content = blake2b(digest_size=16)
    with open(path, "wb") as file:
        while chunk := body.read(_CHUNK_BYTES):
            content.update(chunk)
            file.write(chunk)
            if file.tell() > mirrors.LARGEST_MIRROR:
                raise LeftToDuckDB
    if response.length:  # the bytes that were promised and did not come; read(n) does not raise for them
        raise IncompleteRead(b"")
    return content.hexdigest()


def _trusted_etag(headers: Message) -> str:
    """Return the ETag, unless the file is so young that a tag made of its time could outlast a rewrite."""
    now, modified = (parsedate_tz(headers.get(name, "")) for name in ("Date", "Last-Modified"))
    is_young = now and modified and 0 <= mktime_tz(now) - mktime_tz(modified) < _YOUNG_SECONDS
    etag = headers.get("ETag", "").strip()
    return "" if is_young or not re.fullmatch(r"[ -~]+", etag) else etag


def _failure(url: str, reason: str) -> OndatraError:
    # A login or a query may be a secret that no variable names.
    shown = re.sub(r"(?<=://)[^/]*@|[?#].*", "", url)
    hint = f"Check the address. The next run tries again.{local_network_hint(reason)}"
    return OndatraError(f"Cannot read {shown}: {reason}.", hint)
