"""Real S3 servers on loopback, each with one empty bucket. Needs nothing but Python and curl."""

import contextlib
import ctypes
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

BUCKET = "flashstore-test"
REGION = "us-east-1"
WRITER = ("writer-id", "writer-secret")
READER = ("reader-id", "reader-secret")  # may only read and list; SeaweedFS alone has it
PROGRAMS = {"seaweedfs": "weed", "minio": "minio"}
START_SECONDS = 120
PR_SET_PDEATHSIG = 1


class NotInstalled(Exception):
    """The reason to skip a test."""


def isolated_environment(home):
    """This process's, without anything that leads to credentials, a proxy or another endpoint."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "MINIO_", "WEED_", "VAULT_", "BAO_", "FLASHSTORE_VAULT_"))
        and not name.lower().endswith("_proxy")
    }
    return kept | {"HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true"}


@dataclass
class Server:
    port: int
    home: Path

    @property
    def endpoint(self):
        return f"http://127.0.0.1:{self.port}"

    def environment(self):
        return isolated_environment(self.home) | {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_REGION": REGION,
            "AWS_ACCESS_KEY_ID": WRITER[0],
            "AWS_SECRET_ACCESS_KEY": WRITER[1],
            "FLASHSTORE_TEST_S3": f"s3://{BUCKET}",
        }

    def request(self, method, path, body=""):
        """Returns the status, which is 0 without an answer, and the body. `path` is escaped."""
        command = ["curl", "-q", "-s", "--noproxy", "*", "--max-time", "20", "-w", "%{http_code}"]
        command += ["--aws-sigv4", f"aws:amz:{REGION}:s3", "--user", ":".join(WRITER)]
        command += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-X", method]
        command += ["-H", "Content-Type: application/octet-stream"]
        command += ["--data-raw", body] if method == "PUT" else []
        output = subprocess.run([*command, self.endpoint + path], capture_output=True).stdout
        return int(output[-3:]), output[:-3]


def find_program(kind):
    """With CI=true, the lack of SeaweedFS is a failure."""
    build = Path(os.environ.get("FLASHSTORE_BUILD") or Path(__file__).parents[2] / "build")
    name = PROGRAMS[kind]
    if program := shutil.which(name) or shutil.which(name, path=build / "servers/bin"):
        return program
    reason = f"{name} is not installed, so nothing ran against {kind}"
    if kind == "seaweedfs":
        reason += ": put it, micromamba or conda on the PATH, and run scripts/setup servers"
        if os.environ.get("CI") == "true":
            raise RuntimeError(reason)
    raise NotInstalled(reason)


def free_ports(count):
    """From below the range that the kernel hands out, so that no connection takes one meanwhile."""
    ports = set()
    while len(ports) < count:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(10000, 32768)))
            ports.add(probe.getsockname()[1])
    return list(ports)


def seaweedfs_arguments(folder, port, other_ports):
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": actions}
        for (key, secret), actions in [(WRITER, ["Admin"]), (READER, ["Read", "List"])]
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = ["s3.port.grpc"]
    names += [
        f"{part}.port{how}" for part in ("master", "volume", "filer") for how in ("", ".grpc")
    ]
    settings = dict(zip(names, other_ports, strict=True)) | {
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "dir": "data",
        "master.telemetry": "false",
        "master.peers": "none",
        "volume.max": 64,
        "volume.minFreeSpace": "64MiB",
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port": port,
        "s3.port.iceberg": 0,
        "s3.domainName": "localhost",
    }
    return ["server", *(f"-{name}={value}" for name, value in settings.items())], {}


def minio_arguments(folder, port, other_ports):
    addresses = [
        "--address",
        f"127.0.0.1:{port}",
        "--console-address",
        f"127.0.0.1:{other_ports[0]}",
    ]
    return ["server", "--quiet", *addresses, str(folder / "data")], {
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_DOMAIN": "localhost",
        "MINIO_SITE_REGION": REGION,
        "MINIO_ROOT_USER": WRITER[0],
        "MINIO_ROOT_PASSWORD": WRITER[1],
    }


def die_with_parent():
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def becomes_ready(server, process):
    """Ready means that it has stored an object: SeaweedFS answers well before it can."""
    steps = [
        ("PUT", f"/{BUCKET}"),
        ("PUT", f"/{BUCKET}/ready", "x"),
        ("DELETE", f"/{BUCKET}/ready"),
    ]
    deadline = time.monotonic() + START_SECONDS
    while steps and process.poll() is None and time.monotonic() < deadline:
        if server.request(*steps[0])[0] in (200, 204, 409):
            steps.pop(0)
        else:
            time.sleep(0.1)
    return not steps


@contextlib.contextmanager
def attempt(kind, program):
    """Gives the server, or None if it did not start, and its log."""
    with tempfile.TemporaryDirectory(prefix=f"{kind}-") as name:
        folder = Path(name)
        for each in ("data", "home"):
            (folder / each).mkdir()
        port, *others = free_ports(8)
        describe = seaweedfs_arguments if kind == "seaweedfs" else minio_arguments
        arguments, settings = describe(folder, port, others)
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                [program, *arguments],
                cwd=folder,
                env=isolated_environment(folder) | settings | {"TMPDIR": name},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=die_with_parent,
            )
        try:
            server = Server(port, folder / "home")
            yield server if becomes_ready(server, process) else None, folder / "log"
        finally:
            process.kill()
            process.wait()
            # SeaweedFS has no setting that moves these.
            for each in others:
                for leftover in Path("/tmp").glob(f"seaweedfs-*-grpc-{each}.sock"):
                    leftover.unlink(missing_ok=True)


@contextlib.contextmanager
def running(kind="seaweedfs"):
    """Gives a Server, whose data is under $TMPDIR. Raises NotInstalled."""
    program = find_program(kind)
    # Another test may have chosen one of the same ports.
    for _ in range(2):
        with attempt(kind, program) as (server, log):
            if server:
                yield server
                return
            last_words = log.read_text(errors="replace")[-4000:]
    raise RuntimeError(f"{kind} did not start:\n{last_words}")
