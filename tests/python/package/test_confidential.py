"""Against the simulation of NVML in tests/gpu/confidential."""

from conftest import BUILD
from helpers import run_python

OPEN = """
import flashstore
print(flashstore.describe_system().confidential_mode.name)
try:
    flashstore.Store("memory://", require_confidential=True).close()
    print("opened")
except flashstore.Error as error:
    print(error)
"""


def test_a_store_can_require_confidential_mode(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "tests/simulated_nvml"), prepend=":")
    for feature, mode, outcome in [(0, "OFF", "turned off"), (1, "ON", "opened")]:
        monkeypatch.setenv("SIMULATED_NVML", f"0 0 0 2 {feature} 0 0")
        said = run_python(OPEN)
        assert said.split()[0] == mode and outcome in said
