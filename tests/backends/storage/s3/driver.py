"""The S3 storage, through the program in driver.c."""

import os
import subprocess
from pathlib import Path

BUILD = Path(os.environ["FLASHSTORE_BUILD"])


class Failure(Exception):
    """Reads "STATUS: MESSAGE"."""


class Storage:
    def __init__(self, arguments, environment, folder):
        self.file = folder / "pieces"
        self.process = subprocess.Popen(
            [BUILD / "tests/bin/s3_driver", *arguments],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )

    def result(self):
        line = self.process.stdout.readline()
        assert line, f"it ended with {self.process.wait()}: {self.process.stderr.read()}"
        status, result = line.removesuffix("\n").split("\t", 1)
        if status != "ok":
            raise Failure(f"{status}: {result}")
        return result

    def ask(self, *words):
        print(*words, sep="\t", file=self.process.stdin, flush=True)
        return self.result()

    def put(self, name, data):
        self.file.write_bytes(data)
        half = len(data) // 2
        self.ask("put", name, self.file, 0, half, half, len(data) - half)

    def read(self, name, *pieces):
        """Each piece is an offset and a size."""
        self.ask("read", name, self.file, *(number for piece in pieces for number in piece))
        return self.file.read_bytes()

    def count(self, prefix=""):
        return int(self.ask("list", prefix))

    def close(self):
        """The library must have printed nothing, and raised no signal."""
        if self.process.returncode is None:
            printed = "".join(self.process.communicate(timeout=120))
            assert (printed, self.process.returncode) == ("", 0), printed
