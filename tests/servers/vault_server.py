"""Real Vault or OpenBao servers on loopback, with TLS."""

import base64
import contextlib
import http.client
import json
import os
import shutil
import ssl
import subprocess
import time
from pathlib import Path

from s3_server import START_SECONDS, NotInstalled, die_with_parent, free_ports, isolated_environment


def find_program():
    """With CI=true, its lack is a failure."""
    build = Path(os.environ.get("FLASHSTORE_BUILD") or Path(__file__).parents[2] / "build")
    path = os.pathsep.join([os.environ["PATH"], str(build / "servers/bin")])
    if program := shutil.which("vault", path=path) or shutil.which("bao", path=path):
        return program
    reason = "Neither vault nor bao is installed: run scripts/setup servers"
    raise (RuntimeError if os.environ.get("CI") == "true" else NotInstalled)(reason)


def wait_until(condition):
    deadline = time.monotonic() + START_SECONDS
    while True:
        with contextlib.suppress(OSError):
            if condition():
                return
        assert time.monotonic() < deadline, "Vault did not get there in time"
        time.sleep(0.05)


class Vault:
    """One node, which runs inside a `with`. Its certificate is from a mock_server.PrivateAuthority.

    It keeps its data in memory or, with `raft`, on disk as a member of a cluster.
    """

    def __init__(self, folder, authority, raft=False):
        self.program = find_program()
        self.folder = folder
        self.ca_file = authority.file
        self.tls = ssl.create_default_context(cafile=authority.file)
        self.port, cluster_port, self.mutual_port = free_ports(3)
        self.url = f"https://localhost:{self.port}"
        self.root_token = self.unseal_key = None
        authority.server_context()
        self.certificate = shutil.copy(authority.folder / "server.pem", folder / "node.pem")
        secure = {"tls_cert_file": "node.pem", "tls_key_file": "node.pem"}
        main = {"address": f"127.0.0.1:{self.port}", "cluster_address": f"127.0.0.1:{cluster_port}"}
        mutual = {
            "address": f"127.0.0.1:{self.mutual_port}",
            "tls_require_and_verify_client_cert": True,
            "tls_client_ca_file": str(authority.file),
        }
        storage = {"path": ".", "node_id": str(self.port), "performance_multiplier": "1"}
        configuration = {
            "storage": {"raft": storage} if raft else {"inmem": {}},
            "listener": [{"tcp": secure | each} for each in ([main] if raft else [main, mutual])],
            "api_addr": self.url,
            "cluster_addr": f"https://127.0.0.1:{cluster_port}",
            "disable_clustering": not raft,
            "disable_mlock": True,
        }
        (folder / "vault.json").write_text(json.dumps(configuration))

    def __enter__(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [self.program, "server", "-config=vault.json"],
                cwd=self.folder,
                env=self.environment(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=die_with_parent,
            )
        wait_until(lambda: self.process.poll() is not None or self.request("GET", "sys/init"))
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def environment(self):
        settings = {"VAULT_ADDR": self.url, "VAULT_CACERT": str(self.ca_file)}
        return isolated_environment(self.folder) | settings | {"CHECKPOINT_DISABLE": "1"}

    def exchange(self, method, target, body, headers):
        """Returns the status, the body and the headers."""
        connection = http.client.HTTPSConnection("localhost", self.port, context=self.tls)
        with contextlib.closing(connection):
            connection.request(method, target, body, headers)
            response = connection.getresponse()
            return response.status, response.read(), dict(response.getheaders())

    def request(self, method, path, /, **fields):
        body = json.dumps(fields) if fields else None
        return self.exchange(method, f"/v1/{path}", body, {"X-Vault-Token": self.root_token or ""})

    def call(self, method, path, /, **fields):
        """As root. It must succeed."""
        status, body, _ = self.request(method, path, **fields)
        assert status < 300, body
        return json.loads(body or "{}")

    def initialise(self):
        secrets = self.call("PUT", "sys/init", secret_shares=1, secret_threshold=1)
        self.root_token, self.unseal_key = secrets["root_token"], secrets["keys"][0]
        self.unseal()

    def join(self, leader):
        self.root_token, self.unseal_key = leader.root_token, leader.unseal_key
        pem = self.ca_file.read_text()
        self.call("PUT", "sys/storage/raft/join", leader_api_addr=leader.url, leader_ca_cert=pem)
        self.unseal()

    def unseal(self):
        self.call("PUT", "sys/unseal", key=self.unseal_key)
        wait_until(lambda: self.request("GET", "sys/mounts")[0] == 200)

    def token(self, *policies, **fields):
        created = self.call("POST", "auth/token/create", policies=policies, **fields)
        return created["auth"]["client_token"]

    def record(self, path):
        return base64.b64decode(self.call("GET", path)["data"]["data"]["record"])
