"""How learned empowerment approaches the exact values on slippery FrozenLake 4×4.

Prints the table of docs/experience.md and writes its picture to the path given.
"""

import sys
import tempfile
from pathlib import Path

import gymnasium
import numpy as np

import toolscape

STEPS = (1_000, 3_000, 10_000, 30_000, 100_000, 300_000, 1_000_000)
HORIZON, SEEDS = 3, 5


def errors(seed, exact):
    """Return the mean absolute error over the states that are not endings, after each of STEPS."""
    agent, found = np.random.default_rng([seed, 1]), []
    with tempfile.TemporaryDirectory() as store:
        for run, steps in enumerate(np.diff(STEPS, prepend=0)):
            env = toolscape.record(gymnasium.make("FrozenLake-v1"), "lake", store=store)
            env.reset(seed=100 * seed + run)
            for action in agent.integers(4, size=steps).tolist():
                if any(env.step(action)[2:4]):
                    env.reset()
            env.close()
            graph = toolscape.load_graph("lake", store=store)
            cells = np.array(graph.entities["observation"].column().to_pylist(), dtype=int)
            learned = np.zeros(len(exact))
            learned[cells] = toolscape.empowerment_bounds(graph, HORIZON).value
            found.append(np.abs(learned - exact)[exact > 0].mean())
    return found


def picture(table):
    xs = 60 + 120 * np.log10(np.array(STEPS) / STEPS[0])
    top = np.ceil(table.max() * 5) / 5
    low, mean, high = (200 - 180 * row / top for row in (table.min(0), table.mean(0), table.max(0)))

    def points(xs, ys):
        return " ".join(f"{x:.0f},{y:.1f}" for x, y in zip(xs, ys, strict=True))

    ticks = [
        f'<text x="{x:.0f}" y="216">{n:,}</text>' for x, n in zip(xs[::2], STEPS[::2], strict=True)
    ]
    ticks += [
        f'<text x="42" y="{204 - 180 * share}">{top * share:.1f}</text>' for share in (0, 0.5, 1)
    ]
    return f"""<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 460 245" width="460" \
font-family="sans-serif" font-size="12" text-anchor="middle">
<rect width="460" height="245" fill="#fff"/>
<polygon points="{points(xs, low)} {points(xs[::-1], high[::-1])}" fill="#0072b233"/>
<polyline points="{points(xs, mean)}" fill="none" stroke="#0072b2" stroke-width="2"/>
<path d="M60 20V200H420" fill="none" stroke="#57606a"/>
{"".join(ticks)}
<text x="240" y="236">random steps recorded</text>
<text transform="translate(16 110) rotate(-90)">mean error, in bits</text>
</svg>
"""


if __name__ == "__main__":
    exact = toolscape.measure_empowerment(toolscape.build_graph("gym:FrozenLake-v1"), HORIZON)
    table = np.array([errors(seed, exact) for seed in range(SEEDS)])
    for steps, column in zip(STEPS, table.T, strict=True):
        spread = f"{column.min():.3f} to {column.max():.3f}"
        print(f"{steps:>9,} steps: {column.mean():.3f} bits ({spread})")
    Path(sys.argv[1]).write_text(picture(table))
