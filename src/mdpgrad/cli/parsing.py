"""Turns the text of arguments into models, methods and policies."""

import ast
import inspect
import json
import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

import mdpgrad as mg
from mdpgrad.errors import ModelError

METHODS = "SoftmaxPG", "NaturalPG", "QNaturalPG", "ProjectedPG", "ProjectedNPG", "DirectPG"
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def choose(typed: str, names: Iterable[str], kind: str) -> str:
    """The name that `typed` spells, whatever its case, hyphens and underscores."""

    def bare(name: str) -> str:
        return re.sub("[-_]", "", name.lower())

    known = {bare(name): name for name in names}
    if bare(typed) in known:
        return known[bare(typed)]
    close = get_close_matches(bare(typed), known, n=1)
    hint = (
        f"did you mean {known[close[0]]}?" if close else f"choose from {', '.join(known.values())}"
    )
    raise ModelError(f"unknown {kind} {typed!r}; {hint}")


def call(function: Callable[..., Any], *values: Any, **options: Any) -> Any:
    """Call `function`, with a clear error if it takes no such arguments."""
    signature, name = inspect.signature(function), function.__name__
    named = {choose(k, signature.parameters, f"{name} setting"): v for k, v in options.items()}
    try:
        signature.bind(*values, **named)
    except TypeError as error:
        raise ModelError(f"{name}({', '.join(signature.parameters)}): {error}") from None
    return function(*values, **named)


def literal(text: str) -> Any:
    """A Python literal, a word for true or false, or else the text itself."""
    try:
        return _TRUTHS[text.lower()] if text.lower() in _TRUTHS else ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text


def settings(assignments: Iterable[str]) -> dict[str, Any]:
    """From texts of the form NAME=VALUE."""
    parts = [text.partition("=") for text in assignments]
    for name, equals, _ in parts:
        if not equals:
            raise ModelError(f"expected NAME=VALUE, not {name!r}")
    return {name.strip(): literal(value.strip()) for name, _, value in parts}


def model(name: str, discount: float | None, options: Mapping[str, Any]) -> "mg.MDP":
    """A built-in model, or gym:ID."""
    if name.startswith("gym:"):
        if discount is None:
            raise ModelError(f"{name} has no discount of its own; give --discount, from 0 to 1")
        return mg.from_gymnasium(name.removeprefix("gym:"), discount, **options)
    if re.search(r"-v\d+$", name):
        raise ModelError(f"unknown model {name!r}; for Gymnasium's, write gym:{name}")
    build = getattr(mg.envs, choose(name, mg.envs.__all__, "model"))
    mdp: mg.MDP = call(build, **options)
    return mdp.replace(discount=discount)


def rule(text: str, module: Any, kind: str) -> Any:
    """A number, or one of the module's rules as in Python: Geometric(0.05, 1.1)."""
    if not isinstance(number := literal(text), str):
        return number
    spelled = re.fullmatch(r"\s*([\w-]+)\s*(?:[(:](.*?)\)?)?\s*", text)
    if not spelled:
        raise ModelError(f"cannot read the {kind} {text!r}; write it as Name(1, 2)")
    parts = [part for part in (spelled[2] or "").split(",") if part.strip()]
    values = [literal(part.strip()) for part in parts if "=" not in part]
    build = getattr(module, choose(spelled[1], module.__all__, kind))
    return call(build, *values, **settings(part for part in parts if "=" in part))


def method(name: str, mdp: "mg.MDP", step: str | None, features: str | None, **given: Any) -> Any:
    """A method by name, with the settings that were given."""
    given["step"] = step and rule(step, mg.steps, "step")
    given["features"] = features and _features(features, mdp)
    build = getattr(mg, choose(name, METHODS, "method"))
    return call(build, **{key: value for key, value in given.items() if value is not None})


def _features(text: str, mdp: "mg.MDP") -> Any:
    if text.isdecimal():
        return np.random.default_rng(0).uniform(size=(mdp.n_states * mdp.n_actions, int(text)))
    return _array(Path(text))


def policy(text: str, mdp: "mg.MDP") -> Any:
    """ "uniform", action indices with commas between, or a file."""
    if text == "uniform":
        return mdp.uniform_policy()
    if re.fullmatch(r"[-\d, ]+", text):
        return [literal(part.strip()) for part in text.split(",")]
    return _array(Path(text))


def _array(path: Path) -> Any:
    try:
        if path.suffix == ".json":
            found = json.loads(path.read_bytes())
            return found.get("policy", found) if isinstance(found, dict) else found
        return np.load(path)
    except (ValueError, EOFError) as error:
        raise ModelError(f"{path} is not a .npy or .json file of numbers: {error}") from None
