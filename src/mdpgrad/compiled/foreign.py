"""Compiles users' functions, and identifies them by what they compute.

Numba freezes a function's globals, and tells tuple classes apart by name. So each user's piece gets
a twin class named after its `fingerprint`, and any change to its code or constants makes a new one.
"""

import dataclasses
import dis
import hashlib
import linecache
import random
import re
import sys
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Number
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from mdpgrad.errors import ModelError

_LIBRARIES = {"mdpgrad", "numba", "numpy", "scipy", *sys.stdlib_module_names} - {"__main__"}
_twins: dict[str, Any] = {}


def is_foreign(item: Any) -> bool:
    """Whether a user wrote this module, class or function."""
    name = item.__name__ if isinstance(item, ModuleType) else item.__module__
    return str(name).partition(".")[0] not in _LIBRARIES


def _names(code: CodeType) -> set[str]:
    inner = (_names(part) for part in code.co_consts if isinstance(part, CodeType))
    return set(code.co_names).union(*inner)


def _used(space: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: space[name] for name in sorted(names & space.keys())}


def fingerprint(item: Any) -> str:
    """A hash of a setting's content, with the code and constants of any user's function in it."""
    digest = hashlib.sha256()
    for part in _parts(item, set(), ()):
        digest.update(repr(part).encode() + b"\0")
    return digest.hexdigest()[:32]


def _parts(item: Any, names: set[str], path: tuple[int, ...]) -> Iterator[Any]:
    item = getattr(item, "py_func", item)
    if id(item) not in path:
        label, members = _opened(item, names)
        yield label, len(members)
        names = _names(item.__code__) if isinstance(item, FunctionType) else names
        for member in members:
            yield from _parts(member, names, (*path, id(item)))


def _opened(item: Any, names: set[str]) -> tuple[Any, list[Any]]:
    """What `item` is, and what it holds. Our own classes' defaults are left out."""
    kind = type(item)
    if isinstance(item, np.ndarray):
        content = hashlib.sha256(np.ascontiguousarray(item).data).hexdigest()
        return (item.dtype.str, item.shape, content), []
    if hasattr(item, "tocsr"):
        rows = item.tocsr()
        return rows.shape, [rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data]
    if isinstance(getattr(item, "__self__", None), np.random.RandomState | random.Random):
        return "random", []
    if isinstance(item, CodeType):
        return (item.co_code, item.co_names), list(item.co_consts)
    if isinstance(item, ModuleType | FunctionType | type) and not is_foreign(item):
        return item.__name__, []
    if isinstance(item, ModuleType):
        return "module", [_used(vars(item), names)]
    if isinstance(item, FunctionType):
        cells = [cell.cell_contents for cell in item.__closure__ or ()]
        used = _used(item.__globals__, _names(item.__code__))
        return "function", [item.__code__, item.__defaults__, cells, used]
    if isinstance(item, type):
        methods = {n: m for n, m in sorted(vars(item).items()) if isinstance(m, FunctionType)}
        return "class", [{n: m for n, m in methods.items() if not n.startswith("_")}]
    if dataclasses.is_dataclass(item):
        settings = ((field, getattr(item, field.name)) for field in dataclasses.fields(item))
        return "settings", [kind, {f.name: v for f, v in settings if v is not f.default}]
    if hasattr(item, "_asdict"):
        defaults = {} if is_foreign(kind) else item._field_defaults
        return "piece", [
            kind,
            {n: v for n, v in item._asdict().items() if repr(v) != repr(defaults.get(n, ...))},
        ]
    if isinstance(item, Mapping):
        return "mapping", list(item.items())
    if isinstance(item, list | tuple):
        return "sequence", list(item)
    if hasattr(item, "__array__") and not isinstance(item, Number | type):
        return "array", [np.asarray(item)]
    return item.item() if isinstance(item, np.generic) else item, []


def mentions(function: Callable[..., Any], name: str) -> bool:
    """Whether a user's function, or one that it calls, uses anything of this name."""
    labels = (label for label, _ in _parts(function, set(), ()))
    return any(
        label == name or (isinstance(label, tuple) and name in _texts(label)) for label in labels
    )


def _texts(label: tuple[Any, ...]) -> Any:
    return label[1] if label and isinstance(label[0], bytes) else ()


def _compiled(item: Any, names: set[str], path: tuple[int, ...]) -> Any:
    """`item`, with each user's function that it reaches replaced by a compiled one."""
    item = getattr(item, "py_func", item)
    if not isinstance(item, ModuleType | FunctionType) or not is_foreign(item) or id(item) in path:
        return item
    path = (*path, id(item))
    if isinstance(item, ModuleType):
        module = ModuleType(item.__name__)
        vars(module).update(
            {n: _compiled(v, names, path) for n, v in _used(vars(item), names).items()}
        )
        return module
    names = _names(item.__code__)
    used = {n: _compiled(v, names, path) for n, v in _used(item.__globals__, names).items()}
    cells = [CellType(_compiled(c.cell_contents, names, path)) for c in item.__closure__ or ()]
    # Numba's own `abs` takes no arrays.
    space = {"abs": np.abs} | item.__globals__ | used
    copy = FunctionType(item.__code__, space, item.__name__, item.__defaults__, tuple(cells))
    return numba.njit(_nrt=True, boundscheck=True, forceinline=True, error_model="numpy")(copy)


def adopted(piece: Any, method: str, fills: bool = False) -> Any:
    """A user's function, or `NamedTuple` with this method, as a piece that kernels can take.

    If it `fills`, the function returns an array, which the piece copies into its last argument.
    """
    fields = getattr(piece, "_fields", None)
    function = piece if fields is None else getattr(type(piece), method)
    function = getattr(function, "py_func", function)
    if mentions(function, "random") or mentions(function, "numpy.random"):
        raise ModelError(
            f"{_place(function)} uses a random generator that no seed would fix; draw with "
            "mdpgrad.rules.uniform or normal"
        )
    name = f"Rule{fingerprint((function, fields, method, _place(function)))}"
    if name not in _twins:
        compiled = _compiled(function, set(), ())
        compiled = _filling(compiled, name) if fills else compiled

        def on_fields(self: Any, *arguments: Any) -> Any:
            return compiled(self, *arguments)

        def alone(self: Any, *arguments: Any) -> Any:
            return compiled(*arguments)

        body = {method: alone if fields is None else on_fields, "_function": staticmethod(function)}
        base: Any = namedtuple(name, fields or ())  # type: ignore[misc]
        _twins.setdefault(name, type(name, (base,), body | {"__module__": "rules"}))
    return _twins[name](*(piece if fields else ()))


def _filling(compiled: Any, name: str) -> Any:
    def fill(given: Any, result: Any) -> None:
        result[:] = compiled(given)

    fill.__qualname__ = f"fill{name}"
    return numba.njit(_nrt=True)(fill)


def uses(piece: Any, name: str) -> bool:
    """`mentions`, for an adopted piece. False for any other."""
    return hasattr(piece, "_function") and mentions(piece._function, name)


def _place(function: Any) -> str:
    code = function.__code__
    return f"{function.__qualname__} ({code.co_filename}, line {code.co_firstlineno})"


@contextmanager
def blaming(piece: Any, duty: str) -> Iterator[None]:
    """Cut the compiler's pages about an adopted piece down to the cause and its line."""
    try:
        yield
    except (numba.errors.NumbaError, numba.errors.UnsupportedBytecodeError) as error:
        if (function := _function_in(piece)) is None:
            raise
        raise ModelError(_explained(function, str(error), duty)) from None


def _function_in(piece: Any) -> Any:
    inner = (_function_in(part) for part in piece) if isinstance(piece, tuple) else ()
    return getattr(piece, "_function", None) or next(filter(None, inner), None)


def _explained(function: Any, report: str, duty: str) -> str:
    report, file = re.sub(r"\x1b\[[\d;]*m", "", report), function.__code__.co_filename
    if missing := re.search(r"name '(\w+)' is not defined", report):
        spots = (op.positions for op in dis.get_instructions(function) if op.argval == missing[1])
        line = next((spot.lineno for spot in spots if spot), None)
        return _at_line(function, line or function.__code__.co_firstlineno, missing[0])
    name = re.escape(re.split(r"[/\\]", file)[-1])
    found = re.search(rf'{name}(?:", line | \(|:)(\d+)', report)
    if not found:
        return f"{_place(function)} does not fit: it must {duty}"
    # The innermost failure is the last one that is named before the first mention of the file.
    before = report[: found.end()].split("Failed in nopython mode pipeline")[-1].splitlines()
    cause = next((text.strip() for text in before[1:] if text.strip()), before[0].strip())
    cause = re.sub(r"(?: of type)? (?:Iterate|Rule[0-9a-f]{32})\(.*", "", cause)[:200]
    return _at_line(function, int(found[1]), cause)


def _at_line(function: Any, line: int, cause: str) -> str:
    file = function.__code__.co_filename
    source = linecache.getline(file, line).strip()
    return f"cannot compile {function.__qualname__} ({file}, line {line}): {cause}\n    {source}"
