"""Identifies settings and users' functions by what they compute, not by their names."""

import dataclasses
import hashlib
import random
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from numbers import Number
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = {"mdpgrad", "numba", "numpy", "scipy", *sys.stdlib_module_names} - {"__main__"}
_PROCESS = uuid.uuid4().hex


def is_foreign(item: Any) -> bool:
    """Whether a user wrote this module, class or function."""
    name = item.__name__ if isinstance(item, ModuleType) else item.__module__
    return str(name).partition(".")[0] not in _LIBRARIES


def names_in(code: CodeType) -> set[str]:
    """The globals and attributes that the code names."""
    inner = (names_in(part) for part in code.co_consts if isinstance(part, CodeType))
    return set(code.co_names).union(*inner)


def used_from(space: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
    """The entries with those names."""
    return {name: space[name] for name in sorted(names & space.keys())}


def fingerprint(item: Any) -> str:
    """A hash of a setting's content, with the code and constants of any user's function in it."""
    digest = hashlib.sha256()
    for part in _parts(item, set(), ()):
        digest.update(repr(part).encode() + b"\0")
    return digest.hexdigest()[:32]


def source_of(item: Any) -> Any:
    """The Python function behind one that Numba has compiled or vectorised."""
    return getattr(getattr(item, "_dispatcher", item), "py_func", item)


def _parts(item: Any, names: set[str], path: tuple[int, ...]) -> Iterator[Any]:
    item = item if isinstance(item, ModuleType) else source_of(item)
    if id(item) not in path:
        label, members = _opened(item, names)
        yield label, len(members)
        names = names_in(item.__code__) if isinstance(item, FunctionType) else names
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
        return "module", [used_from(vars(item), names)]
    if isinstance(item, FunctionType):
        cells = [cell.cell_contents for cell in item.__closure__ or ()]
        used = used_from(item.__globals__, names_in(item.__code__))
        return "function", [item.__code__, item.__defaults__, cells, used]
    if isinstance(item, type):
        own = [vars(base) for base in item.__mro__ if is_foreign(base)]
        members = (
            (n, source_of(m))
            for space in own
            for n, m in sorted(space.items())
            if not n.startswith("__")
        )
        methods = [(n, m) for n, m in members if isinstance(m, FunctionType)]
        return "class", [methods, [base for base in item.__mro__ if not is_foreign(base)]]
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
    if (
        isinstance(item, Number | str | bytes | frozenset | np.generic | np.dtype | None)
        or item is ...
    ):
        return item.item() if isinstance(item, np.generic) else item, []
    if kind.__module__.partition(".")[0] in ("builtins", "numpy") and hasattr(item, "__name__"):
        return (getattr(item, "__module__", None), item.__name__), []
    # What cannot be looked into equals only itself.
    return (_PROCESS, id(item)), []


def vocabulary(function: Callable[..., Any]) -> set[str]:
    """The names of all that a user's function uses, or that one which it calls does."""
    names: set[str] = set()
    for label, _ in _parts(function, set(), ()):
        if isinstance(label, str):
            names.add(label)
        elif isinstance(label, tuple) and label and isinstance(label[0], bytes):
            names.update(label[1])
    return names
