"""The README and the docs, their blocks of code, and how to run one."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["FLASHSTORE_BUILD"])
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
TUTORIAL = "docs/tutorial.md"
FENCED = re.compile(r"^```(\S*)\n(.*?)^```$", re.M | re.S)


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    @property
    def is_program(self):
        return "int main(" in self.text

    @property
    def promised_output(self):
        """The lines that its comments say it prints."""
        return re.findall(r"(?://|#) prints: (.*)", self.text)


BLOCKS = [
    Block(page, text.count("\n", 0, found.start(2)) + 1, *found.groups())
    for page, text in PAGES.items()
    for found in FENCED.finditer(text)
]


def blocks(language, page=None):
    return [each for each in BLOCKS if each.language == language and page in (None, each.page)]


def relocate(text, folder):
    """Makes every absolute path a path in the folder, and every bucket and Vault too."""
    text = re.sub(r"(?<![\w.~])/(?=(mnt|tmp|data|dev/shm)/)", f"{folder}/", text)
    return re.sub(r"\b(s3|vault)://", rf"{folder}/\1/", text)


def run(*command, **options):
    """Returns the output of a command that must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python_with_torch():
    python = BUILD / "environments/pytorch/bin/python"
    if not python.exists():
        assert os.environ.get("CI") != "true", "PyTorch is not installed"
        pytest.skip("PyTorch is not installed: run scripts/setup pytorch")
    return python


def manifest(kind):
    """The Kubernetes object of that kind. PyTorch's environment has the parser of YAML."""
    (text,) = [block.text for block in blocks("yaml") if f"\nkind: {kind}\n" in block.text]
    convert = "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)"
    return json.loads(run(python_with_torch(), "-c", convert, input=text))
