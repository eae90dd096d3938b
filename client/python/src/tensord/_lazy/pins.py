"""What keeps `s["c"] = s["c"] + 1` one atomic update, although the sum may be computed early.

A value is pinned when it is computed only because time has passed or other work was sent. Until
somebody looks at it, it keeps its recipe, the step that made it. If it is then stored under a name
that it was computed from, and another writer has changed that name, the commit computes it again.

A value loses its recipe, and is fixed for good, when it or something computed from it is observed,
stored or copied, and when the thread that read a name for it writes that name.
"""

from __future__ import annotations

import collections
import contextlib
import threading
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from tensord._lazy.graph import Program, Recipe, Step, Value, Writes, ancestry
from tensord._rpc import wire

# A recipe keeps its inputs on the server, and they keep theirs, so in a loop the chain must end.
# Other threads can pin each part of one statement, while a thread's own requests and pauses mostly
# come between statements. So the former count for less.
_MAX_DEPTH = 32
_OWN_PIN, _FOREIGN_PIN = 8, 1
_ANY_THREAD = 0


class _Sources(NamedTuple):
    """What a step reads, by itself or through values that are not on the server.

    Attributes:
        names: Each stored tensor, with the thread whose write to it fixes the step.
        depth: That of the deepest recipe among the inputs. None if nothing that it reads can vary.
        is_observed: Part of the way to it has been observed, and may not be computed again.
    """

    names: frozenset[tuple[str, int]] = frozenset()
    depth: int | None = None
    is_observed: bool = False


class Pins:
    """The pinned values of one session. The caller holds the scheduler's lock."""

    def __init__(self) -> None:
        self._readers: weakref.WeakValueDictionary[tuple[str, int], weakref.WeakSet[Recipe]]
        self._readers = weakref.WeakValueDictionary()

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
        for step in program.steps:
            is_observed = step in observed or step.op is wire.SNAPSHOT or step.is_bound
            found = sources[step] = _sources_of(step, sources, is_observed)
            if step not in results or found.depth is None or found.is_observed:
                continue
            depth = found.depth + (_OWN_PIN if sender in (None, step.thread) else _FOREIGN_PIN)
            if depth <= _MAX_DEPTH:
                read = {name: versions[name] for name, _ in found.names if name in versions}
                recipe = Recipe(step, results[step], read, depth)
                for key in found.names:
                    recipe.groups.append(self._readers.setdefault(key, weakref.WeakSet()))
                    recipe.groups[-1].add(recipe)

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

    def fix_all(self) -> None:
        """Fixes every value, which frees the inputs that only recipes hold."""
        for group in list(self._readers.values()):
            for recipe in list(group):
                recipe.fix()

    def behind(self, writes: Writes) -> list[Recipe]:
        """Returns the recipes on the way from a name to what is written to that name."""
        if not self._readers:
            return []
        written = {name: value for name, value in writes.items() if value is not None}
        steps = _steps_behind(written.values())
        reads: dict[Step | None, set[str]] = collections.defaultdict(set)
        for step in steps:
            for source in _inputs([step]):
                reads[step] |= reads[_maker(source)]
                if source.is_shared and source.name in written:
                    reads[step].add(source.name)
        feeds: dict[Step | None, set[str]] = collections.defaultdict(set)
        for name, value in written.items():
            feeds[_maker(value)].add(name)
        for step in reversed(steps):
            for source in _inputs([step]):
                feeds[_maker(source)] |= feeds[step]
        recipes = {v.recipe for v in [*written.values(), *_inputs(steps)] if v.recipe is not None}
        return [recipe for recipe in recipes if reads[recipe.step] & feeds[recipe.step]]


def versions_read(recipes: Iterable[Recipe], names: Collection[str]) -> dict[str, int] | None:
    """Returns the version at which the recipes read each of the names, if they agree on it."""
    versions: dict[str, int] = {}
    for recipe in recipes:
        for name, version in recipe.versions.items():
            if name in names and versions.setdefault(name, version) != version:
                return None
    return versions


@contextlib.contextmanager
def unpinned(recipes: Iterable[Recipe]) -> Iterator[list[Value]]:
    """Gives the recipes' results, deferred again. Those that stay so get their pins back."""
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
    depths = []
    for source in _inputs([step]):
        if source.is_shared:
            assert source.name is not None
            names.add((source.name, step.thread))
            depths.append(0)
        elif source.name is not None:
            names.add((source.name, _ANY_THREAD))  # Any thread's write in place changes it.
            depths += [source.recipe.depth] if source.recipe else []
        elif source.step is not None and source.step in known:
            before = known[source.step]
            names |= before.names
            depths += [] if before.depth is None else [before.depth]
            is_observed |= before.is_observed
    return _Sources(frozenset(names), max(depths, default=None), is_observed and bool(depths))


def _maker(value: Value) -> Step | None:
    return value.step if value.recipe is None else value.recipe.step


def _steps_behind(values: Iterable[Value]) -> list[Step]:
    return ancestry(map(_maker, values), maker=_maker)


def _inputs(steps: Iterable[Step]) -> Iterator[Value]:
    for step in steps:
        yield from (source for source in step.inputs if isinstance(source, Value))
        yield from (parameter.source for parameter in step.op.late)
