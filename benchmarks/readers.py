"""Loading a model, against the fastest way to do part or all of that job."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import stormpy

import mdpgrad as mg
from benchmarks.timing import against_best, race


def rows():
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.csv")
        for size, form in (
            (10**6, "integers"),
            (10**7, "integers"),
            (10**7, "shuffled"),
            (10**7, "text"),
        ):
            mg.save(mg.envs.garnet(size // 20, 4, 5), path)
            if form != "integers":
                frame, labels = pl.read_csv(path), pl.col("state", "action", "next_state")
                changed = (
                    frame.sample(fraction=1, shuffle=True, seed=0)
                    if form == "shuffled"
                    else frame.with_columns(labels.cast(pl.String) + "x")
                )
                changed.write_csv(path)
            jobs = {
                "ours": lambda: len(mg.load(path, discount=0.9)._outcomes.successor),
                "polars.read_csv alone": lambda: len(pl.read_csv(path)),
            }
            yield against_best(f"CSV, {size:,} rows, {form}", race(jobs, 3))
        path = Path(folder, "model.drn")
        for name, mdp in (
            ("grid", mg.envs.cliff_walk(30, 30, slip=0.2)),
            ("grid", mg.envs.cliff_walk(300, 300, slip=0.2)),
            ("Garnet", mg.envs.garnet(10**5)),
        ):
            mg.save(mdp, path)
            loads = {
                "ours": partial(mg.load, path),
                "stormpy": partial(stormpy.build_model_from_drn, path),
            }
            jobs = {who: lambda load=load: bool(load()) for who, load in loads.items()}
            assert loads["ours"]().transitions.nnz == loads["stormpy"]().nr_transitions
            yield against_best(f"DRN, {name}, {mdp.n_states:,} states", race(jobs, 3))
