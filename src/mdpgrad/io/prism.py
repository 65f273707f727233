"""Builds a PRISM or JANI model through stormpy, which is the `storm` extra."""

import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from mdpgrad.arrays import Mask
from mdpgrad.errors import ModelError
from mdpgrad.files import naming
from mdpgrad.io import umb
from mdpgrad.io.queries import parse
from mdpgrad.io.settings import Settings
from mdpgrad.model.mdp import MDP


def from_prism(path: Any, query: str, constants: str | Mapping[str, Any] | None = None) -> MDP:
    """The model whose optimum answers `query` on a PRISM or JANI file.

    Args:
        path: An MDP or a DTMC.
        query: As for `mdpgrad.query`, over the model's labels and variables; or the name of a
            property in a JANI file.
        constants: A dict, or text such as "N=20,p=0.7".
    """
    try:
        import stormpy
    except ImportError:
        raise ModelError(
            "PRISM and JANI models need stormpy; install mdpgrad with its storm extra"
        ) from None
    with naming(path := Path(path).expanduser()):
        if not path.is_file():
            raise ModelError("there is no such file")
        # Storm would print each error to stdout as well as raising it.
        level = stormpy.developer.get_log_level()
        stormpy.developer.set_log_level(stormpy.developer.LogLevel.OFF)
        try:
            return _build(stormpy, path, str(query), constants or {})
        except ModelError:
            raise
        except (
            RuntimeError,
            TypeError,
            ValueError,
            KeyError,
            stormpy.exceptions.StormError,
        ) as error:
            raise ModelError(re.sub(r"^\w+Exception: ", "", str(error)).strip()) from None
        finally:
            stormpy.developer.set_log_level(level)


def _build(storm: Any, path: Path, text: str, constants: Any) -> MDP:
    program, named = (
        storm.parse_jani_model(path)
        if path.suffix.lower() == ".jani"
        else (storm.parse_prism_program(path), [])
    )
    own = {entry.get_name(): entry for entry in named}
    if own and text not in own and "[" not in text:
        raise ModelError(f"it has no property {text!r}, only {', '.join(own)}")
    asked = parse(str(own[text].get_raw_formula()) if text in own else text)
    question = own[text] if text in own else storm.parse_property(text, program)
    program, (question,) = storm.instantiate_constants(program, constants, question)
    options = storm.BuilderOptions([question.get_raw_formula()])
    options.set_exploration_checks(True)
    built = storm.build_model(program, options=options)
    with TemporaryDirectory() as folder:
        plain = storm.io.UmbExportOptions()
        plain.compression = storm.io.CompressionMode.NO_COMPRESSION
        storm.io.export_to_umb(built, Path(folder, "model.umb"), options=plain)
        mdp = umb.read(Path(folder, "model.umb")).stored().build(Settings())

    def states(formula: Any) -> Mask:
        mask = np.zeros(mdp.n_states, dtype=bool)
        mask[list(storm.model_checking(built, formula).get_truth_values_vector())] = True
        return mask

    route = question.get_raw_formula().subformula
    if route.is_until_formula:
        return asked.model(mdp, states(route.left_subformula), states(route.right_subformula))
    return asked._replace(reward=None).model(
        mdp, np.ones(mdp.n_states, dtype=bool), states(route.subformula)
    )
