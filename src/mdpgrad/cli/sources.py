"""Turns the text of arguments into a model."""

import re
from dataclasses import fields
from pathlib import Path
from typing import Any

import mdpgrad as mg
from mdpgrad.cli import parsing
from mdpgrad.cli.options import Source
from mdpgrad.errors import ModelError
from mdpgrad.files import naming

#: The keys of an experiment's model that are no setting of a built-in one.
OWN = [field.name for field in fields(Source) if field.name != "settings"]


def model(
    source: Source, settings: dict[str, Any] | None = None, folder: Path = Path()
) -> "mg.MDP":
    """A file, a built-in model or gym:ID, with the source's changes."""
    from mdpgrad.io.formats import PROGRAMS, read_stored, toward
    from mdpgrad.io.settings import Settings
    from mdpgrad.io.stored import Stored

    name, path = source.model, folder / source.model
    options = parsing.settings(source.settings or ()) | (settings or {})
    changes = Settings(
        source.discount,
        source.initial,
        _states(source.terminal) or (),
        _states(source.goal),
        source.minimize,
        source.reward,
        source.sheet,
    )
    is_file = not name.startswith("gym:") and bool(path.suffix or path.is_file())
    if is_file and options:
        raise ModelError(f"{name} is a file, so it has no setting {min(options)}")
    if path.suffix.lower() in PROGRAMS and source.query:
        mdp = mg.from_prism(path, source.query, source.constants)
    elif source.constants:
        raise ModelError("--constants is for a PRISM or JANI model with a --query")
    elif source.query:
        from mdpgrad.io.queries import parse

        asked = parse(source.query)
        with naming(name):
            if (
                path.suffix.lower() not in (".drn", ".umb", ".npz")
                or source.goal
                or source.minimize
                or source.discount not in (None, 1)
            ):
                raise ModelError(
                    "--query needs a file with labels, and no --goal, --minimize or --discount"
                )
            stored = read_stored(path)
            stored = stored._replace(settled=stored.settled or asked.kind != "R")
            return mg.query(
                stored.build(changes._replace(reward=asked.reward or source.reward)), source.query
            )
    elif is_file:
        return mg.load(path, **changes._asdict())
    else:
        mdp = _built_in(
            name, 1 if source.goal and source.discount is None else source.discount, options
        )
    if changes._replace(discount=None, goal=None) != Settings():
        mdp = Stored.of(mdp).build(changes)
    mdp = mdp.replace(discount=source.discount)
    return mdp if changes.goal is None else toward(mdp, changes.goal)


def _built_in(name: str, discount: float | None, options: dict[str, Any]) -> "mg.MDP":
    if name.startswith("gym:"):
        if discount is None:
            raise ModelError(f"{name} has no discount of its own; give --discount, from 0 to 1")
        return mg.from_gymnasium(name.removeprefix("gym:"), discount, **options)
    if re.search(r"-v\d+$", name):
        raise ModelError(f"unknown model {name!r}; for Gymnasium's, write gym:{name}")
    build = getattr(mg.envs, parsing.choose(name, mg.envs.__all__, "model"))
    mdp: mg.MDP = parsing.call(build, **options)
    return mdp.replace(discount=discount)


def _states(typed: Any) -> list[Any] | None:
    """An option may be repeated, or list states with commas; one with a comma goes in quotes."""
    if typed is None or typed == []:
        return None
    entries = typed if isinstance(typed, list) else [typed]
    parts = (re.findall(r'"[^"]*"|\([^)]*\)|[^,\s][^,]*', str(entry)) for entry in entries)
    return [part.strip().strip('"') for listed in parts for part in listed]
