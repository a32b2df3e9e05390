"""Run the benchmarks, each in its own process: all, or those named (`run.py kernels neo4j`)."""

import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).parent
    names = sys.argv[1:] or [p.stem.removeprefix("bench_") for p in sorted(folder.glob("bench_*"))]
    for name in names:
        print(f"\n== {name}", flush=True)
        subprocess.run([sys.executable, folder / f"bench_{name}.py"], check=True)
