"""`sweep`: every combination of models, methods, steps and seeds."""

import logging
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cache, partial
from numbers import Real
from typing import Any

import numpy as np

from mdpgrad import progress
from mdpgrad.arrays import Floats
from mdpgrad.compiled import lanes
from mdpgrad.compiled.identity import fingerprint
from mdpgrad.errors import Error, ModelError
from mdpgrad.experiments.batches import Cell, Order, Outcome, Parcel
from mdpgrad.experiments.executors import Batch, execute
from mdpgrad.experiments.results import Axes, Place, Sweep
from mdpgrad.experiments.store import Store, model_key
from mdpgrad.gradient.driver import Course
from mdpgrad.gradient.gauges import SCALARS, read_columns
from mdpgrad.gradient.limits import Limits
from mdpgrad.gradient.methods import Method
from mdpgrad.gradient.optimize import checked_method, read_record
from mdpgrad.gradient.run import History
from mdpgrad.gradient.setup import read_step
from mdpgrad.model.checks import whole
from mdpgrad.model.mdp import MDP, checked


def sweep(
    models: Any,
    methods: Any,
    iterations: int,
    *,
    steps: Any = None,
    seeds: int | Iterable[int] = 1,
    executor: Any = None,
    store: Any = None,
    start: Any = None,
    record: Any = None,
    columns: Iterable[str] = (),
) -> Sweep:
    """Run `optimize` for every model, method, step and seed.

    A run that fails is listed in the result's `failures`, and its history is NaN.

    Args:
        models: One model, a list, or a dict of named ones.
        methods: The same for methods. Each may be a function that takes the model and returns one.
        iterations: The number of updates in every run.
        steps: Numbers or rules, each of which replaces the methods' own step in turn.
        seeds: A list, or n for `range(n)`.
        executor: A `concurrent.futures.Executor` or a Dask client. By default a thread per core.
        store: A folder that keeps finished runs, so that a later call makes only the missing ones.
        start: As in `optimize`.
        record: As in `optimize`.
        columns: Any of "bias", "max_bias" and "gradient_norm".

    Raises:
        ModelError: If a setting is not valid, or every run fails.
    """
    models, methods = _named(models, "models"), _named(methods, "methods")
    steps = {None: None} if steps is None else _named(steps, "steps")
    for step in filter(None, steps.values()):
        read_step(step)
    seeds = (
        [whole(s, "a seed") for s in seeds]
        if isinstance(seeds, Iterable)
        else range(whole(seeds, "seeds", 1))
    )
    if not seeds:
        raise ModelError("seeds is empty")
    last = whole(iterations, "iterations")
    cells = {
        (i, j): Cell(checked(mdp), Parcel((_method_for(mdp, method, steps), start)))
        for i, mdp in enumerate(models.values())
        for j, method in enumerate(methods.values())
    }
    axes = Axes(tuple(models), tuple(methods), tuple(steps), tuple(seeds))
    course = Course(read_record(record, last), last, read_columns(columns, SCALARS))
    work = _Work(axes, cells, list(steps.values()), course, None if store is None else Store(store))
    work.do(executor)
    return work.result()


def _named(items: Any, kind: str) -> dict[Any, Any]:
    """Models are named by position, and methods and steps by how they print."""
    if isinstance(items, Mapping):
        named = dict(items)
    else:
        alone = isinstance(items, str) or hasattr(items, "_fields") or not np.iterable(items)
        listed, named = [items] if alone else list(items), {}
        for position, item in enumerate(listed):
            name = float(item) if isinstance(item, Real) else getattr(item, "__name__", repr(item))
            name = position if kind == "models" else name
            named[f"{name} #{position}" if name in named else name] = item
    if not named:
        raise ModelError(f"{kind} is empty")
    return named


def _method_for(mdp: MDP, method: Any, steps: Mapping[Any, Any]) -> Method:
    if isinstance(method, type) and issubclass(method, Method):
        method = method()
    made = checked_method(method(mdp) if callable(method) else method)
    return made if any(step is None for step in steps.values()) else replace(made, step=None)


@dataclass
class _Work:
    """A sweep under way."""

    axes: Axes
    cells: dict[tuple[int, int], Cell]
    steps: list[Any]
    course: Course
    store: Store | None
    columns: dict[str, Floats] = field(default_factory=dict)
    failures: dict[Place, str] = field(default_factory=dict)

    def do(self, executor: Any) -> None:
        keys = self._keys() if self.store else {}
        groups, total = list(self._groups(keys)), int(np.prod(self.axes.shape))
        done = total - sum(len(places) for places, _ in groups)
        progress.report(done, total)
        with closing(execute([self._batch(*group) for group in groups], executor)) as finished:
            for number, outcomes in finished:
                for place, outcome in zip(groups[number][0], outcomes, strict=True):
                    self._note(place, outcome)
                    if self.store and not isinstance(outcome, str):
                        self.store.write(
                            keys[place], self.course.records, outcome, self.axes.describe(place)
                        )
                progress.report(done := done + len(outcomes), total)

    def _keys(self) -> dict[Place, str]:
        model, course = cache(model_key), fingerprint(list(self.course))
        cells = {at: fingerprint([model(c.mdp), *c.parcel.content]) for at, c in self.cells.items()}
        steps = [fingerprint(float(s) if isinstance(s, Real) else s) for s in self.steps]
        return {
            (i, j, k, n): fingerprint([cells[i, j], steps[k], self.axes.seeds[n], course])
            for i, j, k, n in np.ndindex(self.axes.shape)
        }

    def _groups(self, keys: dict[Place, str]) -> Iterator[tuple[list[Place], bool]]:
        """The runs still to be made, in groups that can share registers, and whether they do."""
        kinds: dict[Hashable, list[Place]] = defaultdict(list)
        kind_of = cache(self._kind)
        for i, j, k, n in np.ndindex(self.axes.shape):
            place = i, j, k, n
            try:
                if self.store and (kept := self.store.read(keys[place])):
                    self._note(place, kept)
                else:
                    kinds[kind_of(i, j, k)].append(place)
            except Error as error:
                self._note(place, str(error))
        for kind, places in kinds.items():
            width = 1 if kind is None else lanes.WIDTH
            for first in range(0, len(places), width):
                yield places[first : first + width], kind is not None

    def _kind(self, i: int, j: int, k: int) -> Hashable:
        setup, _ = self.cells[i, j].setup, self.cells[i, j].limits  # Either may refuse the run.
        if self.steps[k] is not None:
            setup = setup._replace(step=read_step(self.steps[k]))
        return None if setup.needs_probe(self.course.columns) else setup.lane_kind()

    def _batch(self, places: list[Place], in_lanes: bool) -> Batch:
        steps, seeds = [self.steps[p[2]] for p in places], [self.axes.seeds[p[3]] for p in places]
        return [self.cells[p[:2]] for p in places], Parcel(
            Order(steps, seeds, self.course, in_lanes)
        )

    def _note(self, place: Place, outcome: Outcome) -> None:
        if isinstance(outcome, str):
            self.failures[place] = outcome
            return
        for name, column in outcome.items():
            if name not in self.columns:
                self.columns[name] = np.full((*self.axes.shape, len(column)), np.nan)
            self.columns[name][place] = column

    def result(self) -> Sweep:
        failures = {self.axes.names(place): why for place, why in sorted(self.failures.items())}
        if failures:
            place, why = min(self.failures.items())
            first = f"{self.axes.describe(place)}: {why}"
            if not self.columns:
                raise ModelError(f"every run failed; the first was {first}")
            logging.getLogger("mdpgrad").warning(
                "mdpgrad: %d runs failed; the first was %s", len(failures), first
            )
        values = self.columns["value"]
        columns: dict[str, Any] = {"iteration": np.broadcast_to(self.course.records, values.shape)}
        columns |= {"value": values, "gap": self._gaps, **self.columns}
        if "objective" in columns:
            columns["objective_gap"] = partial(self._objective_gaps, columns["objective"])
        return Sweep(*self.axes, History(columns), failures)

    def _gaps(self) -> Floats:
        gaps = self.columns["value"].copy()
        for i, values in enumerate(gaps):
            if not np.isnan(values).all():
                values[:] = Limits(self.cells[i, 0].mdp).gaps(values)
        return gaps

    def _objective_gaps(self, objectives: Floats) -> Floats:
        gaps = objectives.copy()
        for at, cell in self.cells.items():
            if not np.isnan(gaps[at]).all():
                gaps[at] = cell.limits.objective_gaps(gaps[at])
        return gaps
