"""The `toolscape` program: the command line, in a process that is set up to start quickly."""

import gc

from toolscape.cli import main

# Most objects are made by imports and live to the end, so looking among them for garbage is waste.
_OBJECTS_PER_COLLECTION = 200_000


def run() -> None:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
