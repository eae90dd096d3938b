"""What keeps `s["c"] = s["c"] + 1` one atomic update, although the sum may be computed early.

A value is pinned when it is computed only because time has passed or other work was sent. Until
somebody looks at it, it keeps its recipe, the step that made it. If it is then stored under a name
that it was computed from, and another writer has changed that name, the commit computes it again.

A value loses its recipe, and is fixed for good, when it or something computed from it is observed,
stored or copied, and when the thread that read a name for it writes that name.

A recipe keeps its inputs alive, so old ones are cut down to the versions that they read. Where such
a value would have to be computed again, its commit fails: an update is never lost without a word.
"""

from __future__ import annotations

import collections
import contextlib
import threading
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tensord._base.errors import Code, ConflictError
from tensord._lazy.graph import Program, Recipe, Step, Value, Writes, ancestry
from tensord._rpc import wire

# What each thread's whole recipes may weigh. Those that one program made weigh the bytes that they
# keep, within bounds. Other threads can pin each part of one statement, while a thread's own
# requests and pauses mostly come between statements, so the former count for less.
_MAX_WEIGHT = 4 << 20
_LIGHTEST, _HEAVIEST_FOREIGN, _HEAVIEST_OWN = 32 << 10, 128 << 10, 1 << 20
_BYTES_PER_STEP = 512
# Beyond this many names a cut recipe is dropped, or a running sum over names would be quadratic.
_MAX_CUT_NAMES = 64
_ANY_THREAD = 0


class _Sources(NamedTuple):
    """What a step reads, by itself or through values that are not on the server.

    Attributes:
        names: Each stored tensor, with the thread whose write to it fixes the step.
        can_vary: One of them is shared or pinned.
        is_observed: Part of the way to it has been observed, and may not be computed again.
    """

    names: frozenset[tuple[str, int]]
    can_vary: bool
    is_observed: bool


class _Batch(NamedTuple):
    """The recipes that one program has made for one thread."""

    thread: int
    weight: float
    recipes: weakref.WeakSet[Recipe]


class Pins:
    """The pinned values of one session. The caller holds the scheduler's lock."""

    def __init__(self) -> None:
        self._readers: weakref.WeakValueDictionary[tuple[str, int], weakref.WeakSet[Recipe]]
        self._readers = weakref.WeakValueDictionary()
        self._batches: list[_Batch] = []  # The latest first.

    def __bool__(self) -> bool:
        return bool(self._readers)

    def note(
        self,
        program: Program,
        made: Mapping[Value, Step],
        observed: Collection[Step | None],
        versions: Mapping[str, int],
        sender: int | None,
    ) -> None:
        """Gives recipes to the values that a program has stored, unless they are observed.

        Args:
            program: What has run.
            made: The values, now on the server, with the steps that they had.
            observed: The steps that lead to what the user has looked at or stored.
            versions: Those of the names that the program read.
            sender: The thread that sent it; None for the background.
        """
        results: dict[Step, list[Value]] = {}
        for value, step in made.items():
            results.setdefault(step, []).append(value)
        sources: dict[Step, _Sources] = {}
        noted: dict[int, list[Recipe]] = {}
        for step in program.steps:
            is_observed = step in observed or step.op is wire.SNAPSHOT or step.is_bound
            found = sources[step] = _sources_of(step, sources, is_observed)
            if step in results and found.can_vary and not found.is_observed:
                read = {name: versions[name] for name, _ in found.names if name in versions}
                recipe = Recipe(step, results[step], read)
                self._enlist(recipe, found.names)
                noted.setdefault(step.thread, []).append(recipe)
        for thread, recipes in noted.items():
            heaviest = _HEAVIEST_OWN if sender in (None, thread) else _HEAVIEST_FOREIGN
            weight = min(max(_kept_bytes(recipes), _LIGHTEST), heaviest)
            self._batches.insert(0, _Batch(thread, weight, weakref.WeakSet(recipes)))
        if noted:
            self.cut(beyond=_MAX_WEIGHT)

    def fix(self, values: Sequence[Value]) -> None:
        """Fixes these values and all that they were computed from."""
        if self._readers:
            for value in [*values, *_inputs(_steps_behind(values))]:
                if value.recipe is not None:
                    value.recipe.fix()

    def fix_readers(self, names: Iterable[str]) -> None:
        """Fixes the values that read these names, which this thread has written."""
        for name in names if self._readers else ():
            for thread in (threading.get_ident(), _ANY_THREAD):
                for recipe in list(self._readers.get((name, thread), ())):
                    recipe.fix()

    def names(self) -> list[str]:
        """Returns the shared names that this thread's pinned values have read."""
        return [name for name, thread in list(self._readers) if thread == threading.get_ident()]

    def cut(self, *, beyond: float = 0) -> None:
        """Frees the inputs of each thread's recipes, but for the latest up to a weight."""
        weights: dict[int, float] = collections.defaultdict(float)
        batches, self._batches = self._batches, []
        old: list[Recipe] = []
        for batch in batches:
            if batch.recipes:
                weights[batch.thread] += batch.weight
                if weights[batch.thread] <= beyond:
                    self._batches.append(batch)
                else:
                    old += batch.recipes
        if old:
            self._cut(old)

    @contextlib.contextmanager
    def overwriting(self, value: Value) -> Iterator[None]:
        """Surrounds a write in place, which leaves a pinned value with its recipe cut."""
        if value.recipe is not None:
            self._cut([value.recipe])
        recipe = value.recipe
        try:
            yield
        finally:
            value.recipe = recipe

    def behind(self, writes: Writes) -> list[Recipe]:
        """Returns the recipes on the way from a name to what is written to that name."""
        if not self._readers:
            return []
        written = {name: value for name, value in writes.items() if value is not None}
        steps = _steps_behind(written.values())
        reads = _names_read(steps, written)
        feeds: dict[Step | None, set[str]] = collections.defaultdict(set)
        for name, value in written.items():
            feeds[_maker(value)].add(name)
        for step in reversed(steps):
            for source in _inputs([step]):
                feeds[_maker(source)] |= feeds[step]
        recipes = {v.recipe for v in [*written.values(), *_inputs(steps)] if v.recipe is not None}
        return [recipe for recipe in recipes if reads[recipe.step] & feeds[recipe.step]]

    def with_dependents(self, recipes: Iterable[Recipe]) -> list[Recipe]:
        """Returns these recipes, and those of the values that must change with their results."""
        found = list(recipes)
        seen = set(found)
        for recipe in found:  # The list grows meanwhile.
            for value in recipe.results():
                for reader in self._readers.get((value.name or "", _ANY_THREAD), ()):
                    if reader not in seen:
                        seen.add(reader)
                        found.append(reader)
        return found

    def _enlist(self, recipe: Recipe, keys: Iterable[tuple[str, int]]) -> None:
        """Makes the recipe a reader of just these names."""
        for group in recipe.groups:
            group.discard(recipe)
        recipe.groups = [self._readers.setdefault(key, weakref.WeakSet()) for key in keys]
        for group in recipe.groups:
            group.add(recipe)

    def _cut(self, recipes: Sequence[Recipe]) -> None:
        steps = ancestry([recipe.step for recipe in recipes], maker=_maker)
        shared = {value.name: value for value in _inputs(steps) if value.is_shared}
        oldest: dict[str, int] = {}
        for recipe in {*recipes, *(value.recipe for value in _inputs(steps) if value.recipe)}:
            for name, version in recipe.versions.items():
                oldest[name] = min(version, oldest.get(name, version))
        reads = _names_read(steps, oldest)
        for recipe in recipes:
            step, names = recipe.step, reads[recipe.step]
            if not 0 < len(names) <= _MAX_CUT_NAMES:
                recipe.fix()
                continue
            recipe.step = Step(wire.IDENTITY, [shared[name] for name in names])
            recipe.step.order, recipe.step.thread = step.order, step.thread
            recipe.versions, recipe.is_cut = {name: oldest[name] for name in names}, True
            self._enlist(recipe, [(name, step.thread) for name in names])


def versions_read(recipes: Iterable[Recipe], names: Collection[str]) -> dict[str, int] | None:
    """Returns the version at which the recipes read each of the names, if they agree on it."""
    versions: dict[str, int] = {}
    for recipe in recipes:
        for name, version in recipe.versions.items():
            if name in names and versions.setdefault(name, version) != version:
                return None
    return versions


@contextlib.contextmanager
def unpinned(recipes: Collection[Recipe]) -> Iterator[list[Value]]:
    """Gives the recipes' results, deferred again. Those that stay so get their pins back."""
    if any(recipe.is_cut for recipe in recipes):
        raise ConflictError(
            "another writer has changed a tensor since its new value was computed from it, and "
            "that cannot be computed again; repeat the update, or td.evaluate the value first to "
            "store it as it is",
            "STALE_UPDATE",
            Code.ABORTED,
        )
    pins = {v: (recipe, v.temporary) for recipe in recipes for v in recipe.results()}
    try:
        for value, (recipe, _) in pins.items():
            value.step, value.recipe, value.temporary, value.name = recipe.step, None, None, None
        yield list(pins)
    finally:
        for value, (recipe, temporary) in pins.items():
            if value.step is not None and temporary is not None:
                value.step, value.recipe = None, recipe
                value.temporary, value.name = temporary, temporary.name


def _sources_of(step: Step, known: Mapping[Step, _Sources], is_observed: bool) -> _Sources:
    names: set[tuple[str, int]] = set()
    can_vary = False
    for source in _inputs([step]):
        if source.name is not None:
            # Any thread's write in place changes an unnamed array.
            names.add((source.name, step.thread if source.is_shared else _ANY_THREAD))
            can_vary |= source.is_shared or source.recipe is not None
        elif source.step is not None and source.step in known:
            before = known[source.step]
            names |= before.names
            can_vary |= before.can_vary
            is_observed |= before.is_observed
    return _Sources(frozenset(names), can_vary, is_observed and can_vary)


def _kept_bytes(recipes: Iterable[Recipe]) -> float:
    steps = ancestry(recipe.step for recipe in recipes)
    kept = {value for value in _inputs(steps) if value.is_constant}
    return len(steps) * _BYTES_PER_STEP + sum(value.size for value in kept)


def _names_read(steps: Iterable[Step], among: Collection[str]) -> dict[Step | None, set[str]]:
    """Returns which of these shared names each step reads, by itself or through earlier ones."""
    reads: dict[Step | None, set[str]] = collections.defaultdict(set)
    for step in steps:
        for source in _inputs([step]):
            reads[step] |= reads[_maker(source)]
            if source.name is not None and source.name in among and source.is_shared:
                reads[step].add(source.name)
    return reads


def _maker(value: Value) -> Step | None:
    return value.step if value.recipe is None else value.recipe.step


def _steps_behind(values: Iterable[Value]) -> list[Step]:
    return ancestry(map(_maker, values), maker=_maker)


def _inputs(steps: Iterable[Step]) -> Iterator[Value]:
    for step in steps:
        yield from (source for source in step.inputs if isinstance(source, Value))
        yield from (parameter.source for parameter in step.op.late)
