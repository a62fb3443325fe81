"""scripts/demo against a hub of our own, scripts/setup, and how scripts/test counts."""

import functools
import http.server
import sys
import threading

import pytest
from programs import BUILD, ROOT, run
from weights import SIZES, safetensors

SCRIPTS = ROOT / "scripts"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture
def demo(tmp_path):
    """Runs scripts/demo with a hub that serves tmp_path/hub."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "hub")
    (tmp_path / "scratch").mkdir()
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as hub:
        threading.Thread(target=hub.serve_forever).start()
        settings = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}/",
            "no_proxy": "127.0.0.1",
            "XDG_CACHE_HOME": tmp_path / "cache",
            "XDG_STATE_HOME": tmp_path / "state",
            "TMPDIR": tmp_path / "scratch",
        }
        yield functools.partial(run, SCRIPTS / "demo", env=settings)
        hub.shutdown()
    assert list((tmp_path / "scratch").iterdir()) == []
    assert not (tmp_path / "state").exists()


def test_demo_downloads_the_model_once(demo, tmp_path):
    served = tmp_path / "hub" / MODEL / "resolve/main/model.safetensors"
    served.parent.mkdir(parents=True)
    served.write_bytes(safetensors())
    assert "Downloading" in demo().stdout
    served.unlink()
    output = demo().stdout
    assert f"Weights: {MODEL}" in output
    assert f"Load {len(SIZES)} tensors" in output
    assert "as they were at the cut" in output
    assert "It went on from its snapshot" in output or "Skipped: " in output


def test_demo_says_when_it_falls_back_to_generated_data(demo, tmp_path):
    assert "Weights: generated data" in demo().stdout
    assert [path for path in (tmp_path / "cache").rglob("*") if path.is_file()] == []


def test_demo_fails_when_a_step_does(demo, tmp_path):
    (tmp_path / "empty").touch()
    assert "Every step" not in demo("empty", cwd=tmp_path, status=1).stdout
    assert "missing" in demo("missing", cwd=tmp_path, status=2).stderr


def test_setup_installs_nothing_when_all_is_there():
    assert (
        "Installing" not in run(SCRIPTS / "setup", "build", env={"FLASHSTORE_BUILD": BUILD}).stdout
    )


def test_a_pass_counts_cases_and_tells_failures_from_skips(tmp_path):
    (tmp_path / "CTestTestfile.cmake").write_text("""
        add_test(plain sh -c true)
        add_test(cases sh -c "echo '[       OK ] a'; echo '[  SKIPPED ] b'")
        add_test(python sh -c "echo 'SKIPPED [2] far'; echo '3 passed, 2 skipped in 0.1s'")
        add_test(absent sh -c "echo no room; exit 77")
        add_test(broken sh -c false)
        add_test(elsewhere sh -c false)
        set_tests_properties(absent PROPERTIES SKIP_RETURN_CODE 77)
        set_tests_properties(elsewhere PROPERTIES LABELS gpu)
    """)
    run(sys.executable, SCRIPTS / "run_ctest.py", tmp_path, tmp_path / "outcomes", "--name", "p")
    lines = (tmp_path / "outcomes").read_text().splitlines()
    assert sum(line.startswith("passed") for line in lines) == 5
    assert sorted(line for line in lines if not line.startswith("passed")) == [
        "failed p: broken: see its output above",
        "skipped p: absent: no room",
        "skipped p: cases: b",
        "skipped p: python: far",
        "skipped p: python: far",
    ]


def test_a_gpu_pass_runs_its_tests_alone_and_under_the_launcher(tmp_path):
    (tmp_path / "CTestTestfile.cmake").write_text("""
        add_test(launched sh -c "test $LAUNCHED = yes")
        add_test(elsewhere sh -c false)
        set_tests_properties(launched PROPERTIES LABELS gpu)
    """)
    options = ["--name", "p", "--gpu", "--under", "env", "--unset", "NOTHING", "LAUNCHED=yes"]
    run(sys.executable, SCRIPTS / "run_ctest.py", tmp_path, tmp_path / "outcomes", *options)
    assert (tmp_path / "outcomes").read_text() == "passed p: launched: \n"
