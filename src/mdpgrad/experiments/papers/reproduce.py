"""Makes the exhibits, and saves them."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import polars as pl

from mdpgrad.experiments.papers import future_work, log_linear, total_reward
from mdpgrad.experiments.papers.exhibit import Exhibit
from mdpgrad.files import replacing
from mdpgrad.model.checks import one_of

EXHIBITS: dict[str, Callable[..., Exhibit]] = {
    "log-linear-1": log_linear.figure_1,
    "log-linear-2": log_linear.figure_2,
    "log-linear-cost": log_linear.appendix_d,
    "total-reward-2": total_reward.figure_2,
    "total-reward-3": total_reward.figure_3,
    "inexact": future_work.inexact_methods,
    "undiscounted-features": future_work.log_linear_at_discount_1,
}


def reproduce(folder: Any = "figures", names: Iterable[str] = (), **options: Any) -> pl.DataFrame:
    """Save the papers' figures as PNG and PDF with their data as CSV, and return the claims table.

    `names` picks some of the figures. `executor=` and `store=` are passed on to `sweep`.
    """
    chosen = [
        one_of(name, "figure", EXHIBITS) for name in ([names] if isinstance(names, str) else names)
    ]
    folder, rows = Path(folder), []
    folder.mkdir(parents=True, exist_ok=True)
    for name in chosen or EXHIBITS:
        figure, data, inferred, claims = EXHIBITS[name](**options)
        for ending in ("png", "pdf"):
            with replacing(folder / f"{name}.{ending}") as draft:
                figure.savefig(draft, format=ending, dpi=200)
        with replacing(folder / f"{name}.csv") as draft:
            data.write_csv(draft)
        rows += [{"figure": name, **claim._asdict(), "inferred": inferred} for claim in claims]
    with replacing(folder / "claims.csv") as draft:
        (table := pl.DataFrame(rows)).write_csv(draft)
    return table
