"""The tutorial is followed to the letter, and its program is run as the Kubernetes job runs it."""

import json
import os
import secrets
from pathlib import Path

import pytest
from pages import BUILD, TUTORIAL, blocks, manifest, python_with_torch, relocate, run

(PROGRAM,) = blocks("python", TUTORIAL)


@pytest.fixture(autouse=True)
def package(installed, monkeypatch):
    monkeypatch.setenv("PATH", str(python_with_torch().parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "python"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


def test_the_tutorial_prints_what_it_says(home):
    steps = sorted([*blocks("sh", TUTORIAL), PROGRAM], key=lambda block: block.line)
    script = "".join(
        f"cat > train.py <<'END'\n{step.text}END\n" if step is PROGRAM else step.text
        for step in steps
    )
    output = iter(run("sh", "-euc", script).splitlines())
    promised = [line for step in steps for line in step.promised_output]
    # Each search uses the output up, so the lines must come in their order.
    assert [line for line in promised if line not in output] == []
    assert not (home / ".local").exists()


def test_the_job_leaves_its_snapshots_for_the_next_pod(home, monkeypatch):
    """The pods are simulated: each has the job's secret and variables, and its own home."""
    pod = manifest("Job")["spec"]["template"]["spec"]
    (container,), (volume,) = pod["containers"], pod["volumes"]
    (mount,) = [each for each in container["volumeMounts"] if each["name"] == volume["name"]]
    secret = Path(relocate(mount["mountPath"], home), "secret")
    secret.parent.mkdir(parents=True)
    secret.write_text(secrets.token_hex(32))
    secret.chmod(volume["secret"]["defaultMode"])
    for variable in container["env"]:
        monkeypatch.setenv(variable["name"], relocate(variable["value"], home))
    (home / "train.py").write_text(PROGRAM.text)

    command = [relocate(word, home) for word in container["command"]]
    run(*command)

    monkeypatch.setenv("HOME", str(home / "next-pod"))
    snapshots = json.loads(run("flashstore", "list", *command[-2:], "--json"))
    assert [each["labels"]["step"] for each in snapshots] == ["300", "400", "500"]
