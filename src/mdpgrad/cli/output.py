"""Turns results into text, JSON and picture files."""

import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mdpgrad.errors import ModelError, UndefinedValueError

_MOST_STATES = 25


def as_json(result: Any, fields: Iterable[str]) -> str:
    """Strict JSON: infinities are strings, and what is undefined is null."""
    found = {"states": result.mdp.states, "actions": result.mdp.actions}
    for name in fields:
        try:
            found[name] = _plain(getattr(result, name))
        except UndefinedValueError:
            found[name] = None
    return json.dumps(found, allow_nan=False, default=str)


def _plain(item: Any) -> Any:
    if isinstance(item, Mapping):
        return {name: _plain(part) for name, part in item.items()}
    if not isinstance(item, float | np.ndarray):
        return item
    array = np.asarray(item)
    spelled = array.astype(object)
    spelled[array == np.inf], spelled[array == -np.inf], spelled[array != array] = (
        "inf",
        "-inf",
        None,
    )
    return spelled.tolist()


def as_text(facts: Mapping[str, object], columns: Mapping[str, Any] | None = None) -> str:
    """Named facts, and then a table with a row for each of the first states."""
    width = max(map(len, facts))
    lines = [f"{name:<{width}}  {_cell(fact)}" for name, fact in facts.items()]
    if columns:
        cells = [[name, *map(_cell, rows[:_MOST_STATES])] for name, rows in columns.items()]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in cells]
        lines += ["", *("  ".join(row).rstrip() for row in zip(*padded, strict=True))]
        if (hidden := len(columns["state"]) - _MOST_STATES) > 0:
            lines.append(f"... and {hidden:,} more states; --json has them all")
    return "\n".join(lines)


def _cell(item: object) -> str:
    text = f"{item:.10g}" if isinstance(item, float) else str(item)
    return text if text.isprintable() else repr(text)


def headline(result: Any) -> dict[str, object]:
    """The model, and the result's mean value."""
    name = "cost" if result.mdp.minimize else "value"
    try:
        return {"model": repr(result.mdp)[4:-1], name: result.value}
    except UndefinedValueError as error:
        return {"model": repr(result.mdp)[4:-1], name: error}


def check_picture(path: Path | None) -> Path | None:
    """Refuse a picture that could not be saved, before the work is done."""
    if path is not None:
        if path.suffix.lower() not in (".png", ".pdf", ".svg", ".jpg", ".jpeg", ".eps", ".webp"):
            raise ModelError(f"cannot save a picture as {path}; end its name in .png, .pdf or .svg")
        if not path.parent.is_dir():
            raise ModelError(f"cannot save {path}: there is no folder {path.parent}")
    return path


def save_picture(path: Path | None, *panels: Callable[..., object]) -> None:
    """Draw the panels side by side."""
    if path is not None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(6 * len(panels), 4.2), layout="constrained")
        for draw, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
            draw(ax=ax)
        figure.savefig(path, dpi=150)
