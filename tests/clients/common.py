"""What the tests with Python's clients share. Each takes the build folder as its argument."""

import importlib
import os
import sys
from pathlib import Path

BUILD = Path(sys.argv.pop(1)).resolve()


def give_up(reason):
    """Exits with 77, a skip, unless KILN_TEST_PYTHON chose this interpreter."""
    print(reason)
    sys.exit(1 if os.environ.get("KILN_TEST_PYTHON") else 77)


def need(name):
    try:
        return importlib.import_module(name)
    except ImportError as missing:
        give_up(missing)
