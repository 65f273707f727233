"""Keeps finished runs, one Parquet file each, named by a hash of all that determines the run."""

from pathlib import Path
from typing import Any

from mdpgrad.arrays import Floats, Integers
from mdpgrad.compiled.identity import fingerprint
from mdpgrad.errors import ModelError
from mdpgrad.files import replacing
from mdpgrad.model.mdp import MDP

_VERSION = "v1"


def model_key(mdp: MDP) -> str:
    """Labels count, as a start or a reference policy may be given by label."""
    outcomes = mdp._outcomes
    moves = outcomes.bounds, outcomes.successor, outcomes.probability, outcomes.terminated
    settings = mdp.discount, mdp.initial, mdp.minimize, mdp._must_end
    named = (kind.labels for kind in (mdp._pairs.states, mdp._pairs.actions))
    labels = [repr(own) if own != range(len(own)) else "" for own in named]
    return fingerprint(
        [
            mdp._pairs.first,
            mdp._pairs.action,
            mdp.n_actions,
            *moves,
            outcomes.reward,
            *settings,
            *labels,
        ]
    )


class Store:
    """A folder of runs."""

    def __init__(self, folder: Any) -> None:
        self.folder = Path(folder).expanduser() / _VERSION
        if self.folder.parent.is_file():
            raise ModelError(f"store must be a folder, but {folder} is a file")
        self.folder.mkdir(parents=True, exist_ok=True)

    def read(self, key: str) -> dict[str, Floats] | None:
        """A run's columns, if it is there and whole."""
        import polars as pl

        try:
            frame = pl.read_parquet((self.folder / f"{key}.parquet").read_bytes())
        except (FileNotFoundError, pl.exceptions.PolarsError):
            return None
        return {column.name: column.to_numpy() for column in frame if column.dtype == pl.Float64}

    def write(self, key: str, iterations: Integers, columns: dict[str, Floats], name: str) -> None:
        """The run's `name` is only there for people."""
        import polars as pl

        frame = pl.DataFrame({"run": name, "iteration": iterations, **columns})
        with replacing(self.folder / f"{key}.parquet") as draft:
            frame.write_parquet(draft)
