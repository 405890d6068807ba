"""Lists, reads and writes the objects of an S3 bucket."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from ondatra_sched.connections.aws import s3_settings
from ondatra_sched.errors import OndatraError
from ondatra_sched.project.environment import Environment
from ondatra_sched.project.local_network import local_network_hint

if TYPE_CHECKING:
    from obstore import ObjectMeta
    from obstore.store import ClientConfig

_KEYS_HINT = (
    "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in .env, and what they may do. "
    "For the role of an EC2 instance, set AWS_EC2_METADATA_DISABLED=false."
)
_PLACE_HINT = "Check the bucket's name, AWS_REGION and AWS_ENDPOINT_URL, and that the server can be reached."
_MOST_PARTS = 10_000
_SMALLEST_PART = 8 << 20


class S3Object(NamedTuple):
    key: str
    size: int
    etag: str  # it is opaque, and only compared


class AccessDenied(OndatraError):
    """The server refused the keys, or they may not do this."""


class ObjectChanged(OndatraError):
    """The object was replaced or deleted after it was listed."""


def split_url(url: str) -> tuple[str, str]:
    """Return the bucket and the key of an `s3://` address."""
    bucket, _, key = url.partition("://")[2].partition("/")
    return bucket, key


class Bucket:
    """One bucket. Threads may share it."""

    def __init__(self, name: str, environment: Environment) -> None:
        try:
            from obstore.store import S3Store
        except ImportError:
            raise OndatraError(
                f"s3://{name} needs the S3 client, which is not installed.",
                "Install it with: pip install 'ondatra-sched[s3]'",
            ) from None
        self._name = name
        settings: Any = s3_settings(environment)
        self.endpoint: str = settings.get("endpoint", "")
        # obstore's client panics on an address that it cannot parse.
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise OndatraError(f"{name!r} is not the name of a bucket.", "Write s3://bucket/key.")
        if self.endpoint and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", self.endpoint, re.ASCII):
            raise OndatraError(
                "The endpoint for S3 is not a web address.", "Write AWS_ENDPOINT_URL=https://host:port."
            )
        with self._errors("open", ""):
            self._store = S3Store(
                name,
                config=settings,
                client_options=_client_options(self.endpoint, environment),
                retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=30)},
            )

    def objects(self, folder: str, *, deep: bool) -> Iterator[S3Object]:
        """Yield the objects in a folder, and if `deep` also those below it."""
        with self._errors("list", folder):
            if deep:
                for page in self._store.list(folder or None, chunk_size=1000):
                    yield from map(_object, page)
            else:
                yield from map(_object, self._store.list_with_delimiter(folder or None)["objects"])

    def find(self, key: str) -> S3Object | None:
        with self._errors("read", key):
            try:
                return _object(self._store.head(key))
            except FileNotFoundError:
                return None

    def download(self, listed: S3Object, path: str) -> None:
        """Write exactly the version that was listed to a local file."""
        from obstore.exceptions import PreconditionError

        with open(path, "wb") as file, self._errors("read", listed.key):
            try:
                body = self._store.get(listed.key, options={"if_match": listed.etag} if listed.etag else None)
            except (PreconditionError, FileNotFoundError):
                raise ObjectChanged(
                    f"s3://{self._name}/{listed.key} changed while it was read.", "The next run reads it."
                ) from None
            file.writelines(body.stream(1 << 20))
            if file.tell() != listed.size:
                raise OndatraError(
                    f"s3://{self._name}/{listed.key} gave {file.tell():,} of its {listed.size:,} bytes.",
                    "The next run reads it again.",
                )

    def upload(self, path: str, key: str) -> None:
        """Replace an object with a local file. Readers see the old object or the new one."""
        with open(path, "rb") as file, self._errors("write", key):
            part = max(_SMALLEST_PART, file.seek(0, 2) // _MOST_PARTS + 1)
            file.seek(0)
            self._store.put(key, file, chunk_size=part, max_concurrency=4)

    @contextmanager
    def _errors(self, verb: str, key: str) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            reason = _reason(str(error))
            message = f"Cannot {verb} s3://{self._name}/{key}: {reason}."
            if re.search(r"answered 40[13]|\(ExpiredToken", reason):
                raise AccessDenied(message, _KEYS_HINT) from None
            raise OndatraError(message, _PLACE_HINT + local_network_hint(error)) from None


def _client_options(endpoint: str, environment: Environment) -> "ClientConfig":
    """Return the timeouts, and the proxy and certificates, which obstore would not see in `.env`."""
    get, is_plain = environment.get, endpoint.startswith("http://")
    # `timeout` is for a whole transfer, and 30 seconds by default.
    options: ClientConfig = {
        "allow_http": is_plain,
        "connect_timeout": "10s",
        "read_timeout": "60s",
        "timeout": "1d",
    }
    name = "http_proxy" if is_plain else "https_proxy"
    if proxy := get(name) or get(name.upper()):
        options |= {"proxy_url": proxy, "proxy_excludes": get("no_proxy") or get("NO_PROXY") or ""}
    if bundle := environment.path("AWS_CA_BUNDLE") or environment.path("SSL_CERT_FILE"):
        with open(bundle, "rb") as file:
            options["root_certificate"] = file.read()
    return options


def _object(meta: "ObjectMeta") -> S3Object:
    return S3Object(meta["path"], meta["size"], meta["e_tag"] or "")


def _reason(text: str) -> str:
    """Cut obstore's message, which holds a whole response and a dump of its causes, to one line."""
    if status := re.search(r"status code: (\d{3} [A-Za-z ]*)", text):
        code = re.search(r"<Code>(\w+)</Code>", text)
        return f"the server answered {status[1].strip()}" + (f" ({code[1]})" if code else "")
    if "InvalidCertificate" in text:
        return "the server's certificate is not trusted"
    causes = re.findall(r'(?:message|error): "([^"\n]+)"', text)
    first = re.sub(r"^Generic \w+ error: |Error performing .* - ", "", text.partition("\n")[0])
    return ": ".join([first, *causes[-1:]])[:300].rstrip(".")
