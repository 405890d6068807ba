"""A stand-in for the kubelet, beside a real control plane. It runs each Pod's own command as a process.

    kubelet.py FOLDER

FOLDER/images/IMAGE stands for an image's working directory, and FOLDER/claims/CLAIM for a volume. There is
no container: paths under a mount are rewritten in the variables, and the process takes the Pod's user.
"""

import base64
import json
import os
import ssl
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

FOLDER = Path(sys.argv[1])
CONFIG = json.loads(subprocess.check_output(["kubectl", "config", "view", "--raw", "-o=json"]))
TRUSTING = ssl._create_unverified_context()


def api(path, body=None, method=None):
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    headers = {"Authorization": f"Bearer {CONFIG['users'][0]['user']['token']}", "Content-Type": kind}
    url = f"{CONFIG['clusters'][0]['cluster']['server']}/api/v1/{path}"
    try:
        with urlopen(
            Request(url, body and json.dumps(body).encode(), headers, method=method), context=TRUSTING
        ) as reply:
            return json.load(reply)
    except HTTPError as error:
        if error.code != 404:
            raise


class Logs(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write((FOLDER / "pods" / self.path.split("/")[3] / "log").read_bytes())


def serve_logs():
    pem = FOLDER / "kubelet.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=node"]
    subprocess.run([*request, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    server = HTTPServer(("127.0.0.1", 0), Logs)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
    }
    api("nodes", {"metadata": {"name": "node"}, "status": status})
    threading.Thread(target=server.serve_forever, daemon=True).start()


def now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


def run(pod):
    name, spec, (container,) = pod["metadata"]["name"], pod["spec"], pod["spec"]["containers"]
    namespace = f"namespaces/{pod['metadata']['namespace']}"

    def report(phase, **state):
        status = {"name": container["name"], "image": container["image"], "state": state}
        body = {"status": {"phase": phase, "containerStatuses": [status]}}
        api(f"{namespace}/pods/{name}/status", body, "PATCH")

    scratch = FOLDER / "pods" / name
    volumes = {}
    for volume in spec["volumes"]:
        claim = volume.get("persistentVolumeClaim", {}).get("claimName")
        volumes[volume["name"]] = FOLDER / "claims" / claim if claim else scratch / volume["name"]
        if claim and not volumes[volume["name"]].exists():
            said = f'0/1 nodes are available: persistentvolumeclaim "{claim}" not found.'
            condition = {
                "type": "PodScheduled",
                "status": "False",
                "reason": "Unschedulable",
                "message": said,
            }
            return api(f"{namespace}/pods/{name}/status", {"status": {"conditions": [condition]}}, "PATCH")
    api(f"{namespace}/pods/{name}/binding", {"metadata": {"name": name}, "target": {"name": "node"}})
    image = FOLDER / "images" / container["image"]
    if not image.exists():
        return report("Pending", waiting={"reason": "ImagePullBackOff", "message": "Back-off pulling image"})

    environment = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    for source in container.get("envFrom", []):
        secret = api(f"{namespace}/secrets/{source['secretRef']['name']}")
        if not secret:
            said = f'secret "{source["secretRef"]["name"]}" not found'
            return report("Pending", waiting={"reason": "CreateContainerConfigError", "message": said})
        environment |= {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
    user = spec["securityContext"]
    for path in volumes.values():
        path.mkdir(parents=True, exist_ok=True)
        os.chown(path, 0, user["fsGroup"])
        path.chmod(0o2775)
    message = scratch / "message"
    message.touch()
    message.chmod(0o666)
    mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
    mounts[container["terminationMessagePath"]] = message
    for variable in container["env"]:
        value = variable["value"]
        moved = (f"{to}{value[len(path) :]}" for path, to in mounts.items() if value.startswith(path))
        environment[variable["name"]] = next(moved, value)

    # It may read any file, since the tests' Python may lie in root's home. It may write only as itself.
    become = ["setpriv", f"--reuid={user['runAsUser']}", f"--regid={user['runAsGroup']}", "--clear-groups"]
    become += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    began = now()
    with open(scratch / "log", "wb") as log:
        report("Running", running={"startedAt": began})
        argv = [*become, *container["command"], *container["args"]]
        code = subprocess.call(argv, cwd=image, env=environment, stdout=log, stderr=log)
    said = message.read_text()[-4096:] or ((scratch / "log").read_text()[-2048:] if code else "")
    ended = {
        "exitCode": 128 - code if code < 0 else code,
        "message": said,
        "startedAt": began,
        "finishedAt": now(),
    }
    return report("Failed" if code else "Succeeded", terminated=ended)


serve_logs()
seen = set()
while True:
    for found in api("pods")["items"]:
        if found["metadata"]["uid"] not in seen:
            seen.add(found["metadata"]["uid"])
            threading.Thread(target=run, args=[found], daemon=True).start()
    time.sleep(0.5)
