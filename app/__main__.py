"""The `toolscape` program: the command line, in a process that is set up to start quickly."""

import gc
import sys
from types import ModuleType

import wrapt

from toolscape.cli import main

# Most objects are made by imports and live to the end, so looking among them for garbage is waste.
_OBJECTS_PER_COLLECTION = 200_000


def run() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    wrapt.register_post_import_hook(_without_pandas, "pyarrow")
    try:
        main()
    finally:
        gc.freeze()


def _without_pandas(pyarrow: ModuleType) -> None:
    """Arrow imports pandas on first use, only to recognise its types. No command passes any."""
    if "pandas" not in sys.modules:
        sys.modules["pandas"] = None  # type: ignore[assignment]
        pyarrow.array([])
        del sys.modules["pandas"]


if __name__ == "__main__":
    run()
