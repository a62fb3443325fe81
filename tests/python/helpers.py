import random
import subprocess
import sys
import textwrap
from pathlib import Path

PAGE = 64 << 10


def noise(size, seed=1):
    return bytearray(random.Random(seed).randbytes(size))


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def run_python(source, **options):
    return run(sys.executable, "-c", textwrap.dedent(source), timeout=300, **options)


def flip_a_bit_in_the_largest_file(folder):
    file = max((each for each in Path(folder).rglob("*") if "reserve" not in each.name), key=_size)
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.chmod(0o600)
    file.write_bytes(data)
    return file


def _size(path):
    return path.stat().st_size if path.is_file() else 0
