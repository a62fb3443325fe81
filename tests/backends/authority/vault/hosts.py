"""Machines that use Vault: each has a home and an environment of its own."""

import hashlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

BUILD = Path(os.environ["FLASHSTORE_BUILD"])
PIPES = {stream: subprocess.PIPE for stream in ("stdin", "stdout", "stderr")}


class Failure(Exception):
    """Reads "STATUS: MESSAGE"."""


def key_of(name):
    return hashlib.sha256(os.fsencode(name)).hexdigest()


class Authority:
    """The program in driver.c."""

    def __init__(self, process):
        self.process = process
        self.answer()

    def answer(self):
        status, _, result = self.process.stdout.readline().rstrip("\n").partition("\t")
        if status != "ok":
            raise Failure(f"{status}: {result if status else self.process.stderr.read()}")
        return result

    def send(self, *words):
        self.process.stdin.write("\t".join(map(str, words)) + "\n")
        self.process.stdin.flush()

    def ask(self, *words):
        self.send(*words)
        return self.answer()

    def read(self, name="store"):
        version, _, record = self.ask("read", name).partition(" ")
        return int(version), bytes.fromhex(record)

    def swap(self, version, record, name="store"):
        self.ask("swap", name, version, record.hex())


class Host:
    """Has a new home under `parent`. `variables` come last, and one without a value is unset."""

    def __init__(self, parent, environment, variables):
        self.home = Path(tempfile.mkdtemp(prefix="home", dir=parent))
        whole = environment | {"HOME": self.home, "XDG_STATE_HOME": None} | variables
        self.environment = {name: str(value) for name, value in whole.items() if value}
        self.drivers = []

    def spawn(self, *command):
        text = {"encoding": "utf-8", "errors": "surrogateescape"}
        return subprocess.Popen(command, env=self.environment, cwd=self.home, **PIPES, **text)

    def authority(self, **options):
        url = self.environment["FLASHSTORE_AUTHORITY"]
        pairs = [word for pair in options.items() for word in pair]
        self.drivers.append(self.spawn(BUILD / "tests/bin/vault_driver", url, *pairs))
        return Authority(self.drivers[-1])

    def start(self, *arguments):
        return self.spawn(BUILD / "bin/flashstore", "--json", *arguments)

    def run(self, *arguments, status=0):
        return finish(self.start(*arguments), status)

    def refusal(self, *arguments, status=1):
        document = self.run(*arguments, status=status)
        return f"{document['status']}: {document['message']}"

    def generations(self, store):
        return [item["generation"] for item in self.run("list", store)]

    def close(self):
        """The library must have printed nothing, and raised no signal."""
        for driver in self.drivers:
            assert (*driver.communicate(timeout=120), driver.returncode) == ("", "", 0)


def finish(process, status=0):
    output, errors = process.communicate(timeout=300)
    assert process.returncode == status, output + errors
    assert "Sanitizer" not in errors and "runtime error" not in errors, errors
    return json.loads(output)
