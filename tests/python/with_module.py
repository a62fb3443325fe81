"""Usage: with_module.py MODULE PROGRAM [ARGUMENT...]

Runs `python -m PROGRAM` if this Python has both modules. Otherwise the test is skipped, or with
CI=true it fails.
"""

import importlib.util
import os
import sys

if missing := [name for name in sys.argv[1:3] if not importlib.util.find_spec(name)]:
    print(f"{sys.executable} lacks {' and '.join(missing)}; see scripts/setup --help")
    sys.exit(1 if os.environ.get("CI") == "true" else 77)
os.execv(sys.executable, [sys.executable, "-B", "-m", *sys.argv[2:]])
