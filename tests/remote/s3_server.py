"""Starts SeaweedFS, a real S3 server, on loopback ports that the OS picks.

The fixture `bucket` has a `dotenv` that names the endpoint and the keys, so that no client looks elsewhere.
"""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import pytest

from tests.servers import program, reserved_port

KEY, SECRET = "test-access-key", "test-secret/key+0123456789"
_BUCKET = "lake"
_numbers = count()


class S3Server:
    def __init__(self, folder, new_port):
        self.folder = folder
        self.ports = {
            f"{part}.port{kind}": new_port()
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
        self.endpoint = f"http://127.0.0.1:{self.ports['s3.port']}"

    def command(self):
        login = {"accessKey": KEY, "secretKey": SECRET}
        user = {"name": "test", "credentials": [login], "actions": ["Admin", "Read", "Write", "List"]}
        Path(self.folder, "s3.json").write_text(json.dumps({"identities": [user]}))
        options = {
            **self.ports,
            "dir": self.folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
            "volume.minFreeSpace": 0,
            "filer.localSocket": f"{self.folder}/filer.sock",
            "s3.localSocket": f"{self.folder}/s3.sock",
            "s3.config": f"{self.folder}/s3.json",
            "s3.port.iceberg": 0,
        }
        return [program("weed"), "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]

    def client(self, prefix=None):
        store = pytest.importorskip("obstore.store")
        return store.S3Store(
            _BUCKET,
            prefix=prefix,
            endpoint=self.endpoint,
            access_key_id=KEY,
            secret_access_key=SECRET,
            client_options={"allow_http": True},
            retry_config={"max_retries": 0},
        )

    def wait(self, process):
        """The first write makes the bucket."""
        deadline = time.monotonic() + 120
        while True:
            try:
                return self.client().put("ready", b"x" * 100_000)
            except Exception:
                assert process.poll() is None and time.monotonic() < deadline, self.log.read_text()[-3000:]
                time.sleep(0.1)

    @property
    def log(self):
        return Path(self.folder, "log")


@contextmanager
def running_s3():
    folder, ports = tempfile.mkdtemp(prefix="s3", dir="/tmp" if os.name == "posix" else None), ExitStack()
    server = S3Server(folder, lambda: ports.enter_context(reserved_port()))
    try:
        command = server.command()
        with open(server.log, "w") as log:
            process = subprocess.Popen(command, cwd=server.folder, stdout=log, stderr=log, env={})
        try:
            server.wait(process)
            yield server
        finally:
            process.kill()
            process.wait()
    finally:
        ports.close()
        shutil.rmtree(server.folder)
        for name, port in server.ports.items():  # no option moves these sockets
            Path(f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock").unlink(missing_ok=True)


class Bucket:
    """A folder of the server's one bucket, which no other test uses."""

    def __init__(self, server):
        prefix = f"test{next(_numbers)}"
        self.url = f"s3://{_BUCKET}/{prefix}"
        self.endpoint = server.endpoint
        self.store = server.client(prefix)
        self.dotenv = (
            f"AWS_ENDPOINT_URL={server.endpoint}\nAWS_ACCESS_KEY_ID={KEY}\nAWS_SECRET_ACCESS_KEY={SECRET}\n"
        )

    def put(self, key, content):
        self.store.put(key, content.encode() if isinstance(content, str) else content)

    def get(self, key):
        return bytes(self.store.get(key).bytes())


@pytest.fixture(scope="session")
def s3_server():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        with running_s3() as server:
            yield server


@pytest.fixture
def bucket(s3_server):
    return Bucket(s3_server)
