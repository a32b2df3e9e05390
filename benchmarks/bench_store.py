"""The embedded store: storing against a bare Arrow COPY, growth, and reading one state's part."""

import tempfile
from pathlib import Path

import toolscape
from bare import BareLadybug
from timing import best_of, check
from toolscape.kg import graph_tables
from toolscape.kg.schema import StoredWorld
from toolscape.kg.store import Store
from worlds import room_graph


def save(graph, folder):
    with Store(folder) as store:
        store.save_world(graph, StoredWorld("w", "benchmark", "{}", "", None), may_replace=True)


def main():
    large, small = room_graph(10, 10, 2), room_graph(8, 6, 2)
    print(large)
    rows = graph_tables.state_rows(large, "w", 0), graph_tables.transition_rows(large, 0)
    with tempfile.TemporaryDirectory() as root:

        def fresh():
            return tempfile.mkdtemp(dir=root)

        little, _ = best_of(3, lambda: save(small, fresh()))
        bare, _ = best_of(3, lambda: BareLadybug(Path(fresh(), "bare")).load(*rows))
        ours, _ = best_of(3, lambda: save(large, fresh()))
        figure = f"{ours:.3g} s; bare COPY: {bare:.3g} s; {ours / bare:.2f}× its time"
        check("Storing", figure, "at most 1.5×", ours <= 1.5 * bare)
        ratio = ours / little * 10 * small.n_states / large.n_states
        check("Storing, 10× the states", f"{ratio:.1f}× the time", "at most 15×", ratio <= 15)

        save(large, store := fresh())
        for what, work in {
            "Reading back": lambda: toolscape.load_graph("w", store=store),
            "One state, h=8": lambda: toolscape.measure(
                "w", 8, objects="box1", states="start", store=store
            ),
            "analyze, h=8": lambda: toolscape.analyze("w", 8, store=store),
            "Replacing": lambda: save(large, store),
            "Deleting": lambda: toolscape.delete("w", store=store),
        }.items():
            print(f"{what}: {best_of(1, work)[0]:.3g} s", flush=True)


if __name__ == "__main__":
    main()
