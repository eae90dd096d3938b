"""In one thread, a session behaves as a dict of NumPy arrays that copies what it is given.

Random programs are written line by line, and each line runs on both.
"""

import contextlib
import random
import textwrap

import hypothesis
import numpy as np
import pytest

import tensord as td

NAMES = "abc"
VARIABLES = "uvwxyz"


class Model(dict):
    """The dict, with the transactions and programs of a session."""

    def __setitem__(self, name, array):
        if array is not self.get(name):
            super().__setitem__(name, np.array(array, order="C"))

    @contextlib.contextmanager
    def transaction(self):
        saved = {name: (array, array.copy()) for name, array in self.items()}
        try:
            yield
        except ZeroDivisionError:
            self.clear()
            for name, (array, elements) in saved.items():
                array[...] = elements
                super().__setitem__(name, array)
            raise

    def define(self, name, function):
        self.function = function

    def call(self, name):
        self.function()


def row_major(result):
    """Tensord's results are row-major, where NumPy's follow the layouts of their inputs."""
    return result.copy() if isinstance(result, np.ndarray) else result


def pin(session):
    with session._scheduler.lock:
        session._scheduler.pin()


class Author:
    """Writes lines that are valid on the model, and runs them there."""

    def __init__(self, seed, scope, scale):
        self.random, self.scope, self.scale = random.Random(seed), scope, scale

    def run(self, line):
        exec(line, self.scope)
        return line

    def operand(self):
        options = [f"s[{name!r}]" for name in self.scope["s"]]
        return self.random.choice(options + [v for v in VARIABLES if v in self.scope] * 2)

    def shape(self, text):
        return np.shape(eval(text, self.scope))

    def key(self, shape):
        def entry(extent):
            start = self.random.randrange(extent)
            return self.random.choice(
                [str(start), str(start - extent), ":", f"{start}:", f":{start + 1}", "::-1", "::2"]
            )

        entries = [entry(extent) for extent in shape[: self.random.randint(0, len(shape))]]
        extra = self.random.choice([[], [], [], ["..."], ["None"] if len(shape) < 4 else []])
        return ", ".join(entries + extra) or "..."

    def view(self):
        text = self.operand()
        for _ in range(self.random.choice([0, 1, 1, 2, 3])):
            shape = self.shape(text)
            if shape:
                text = self.random.choice(
                    [
                        *[f"{text}[{self.key(shape)}]"] * 4,
                        f"{text}.T",
                        f"{text}.reshape(-1)",
                        f"{text}.reshape({shape[::-1]})",
                        f"xp.flip({text}, axis=0)",
                    ]
                )
        return text

    def array(self):
        """Returns a view that is no scalar."""
        while not isinstance(eval(text := self.view(), self.scope), np.ndarray):
            pass
        return text

    def fitting(self, shape):
        """Returns a value for a target of this shape, which may well overlap it."""
        for _ in range(6):
            if self.shape(text := self.view()) in (shape, shape[1:]):
                return text
        return str(self.random.randint(1, 9))

    def data(self):
        shape = self.random.choice([(3, 4), (4, 3), (2, 3, 2), (4,), ()])
        shape = (*shape[:-1], shape[-1] * self.scale) if shape else shape
        count = np.prod(shape, dtype=int)
        return f"np.arange({count}).reshape({shape}) + {self.random.randint(0, 99)}"

    def value(self):
        text = self.view()
        shape = self.shape(text)
        return self.random.choice(
            [
                *[text] * 5,
                f"new({text} + {self.fitting(shape)})",
                f"new(xp.sum({text}))",
                f"{text}.copy()",
                f"new({text}[[0, -1]])" if shape else text,
                f"xp.asarray({self.data()})",
            ]
        )

    def statement(self, *, may_look):
        choice = self.random.choice
        variable, name, target = choice(VARIABLES), choice(NAMES), self.array()
        item = f"{target}[{self.key(self.shape(target))}]"
        a, b = (f"s[{choice(list(self.scope['s']))!r}]" for _ in range(2))
        lines = [
            *[lambda: f"{variable} = {self.value()}"] * 5,
            *[lambda: f"s[{name!r}] = {self.value()}"] * 2,
            *[lambda: f"{item} = {self.fitting(self.shape(item))}"] * 2,
            *[lambda: f"{item} {choice('+-^')}= {self.fitting(self.shape(item))}"] * 2,
            *[lambda: f"{(x := self.operand())} += {self.fitting(self.shape(x))}"] * 2,
            lambda: f"s[{name!r}] = {self.data()}",
            lambda: f"{a}, {b} = {b}, {a}",
            lambda: f"{target}[{target} % 3 == 0] = 1",
            lambda: f"{target}[[0]] += 5" if self.shape(target) else "pass",
            lambda: f"del {a}" if len(self.scope["s"]) > 1 else "pass",
            lambda: f"{variable} = s.pop({a[2:-1]})" if len(self.scope["s"]) > 1 else "pass",
        ]
        if may_look:
            lines += [lambda: f"{choice(['repr', 'evaluate', 'see'])}({self.view()})"] * 3
            lines += [lambda: "pause()"]
        return self.run(choice(lines)())

    def block(self, first):
        lines = [self.statement(may_look=False) for _ in range(self.random.randint(1, 5))]
        return f"{first}\n" + textwrap.indent("\n".join(lines), "    ")

    def forget(self):
        for variable in VARIABLES:
            self.scope.pop(variable, None)
        return f"for name in {VARIABLES!r}: globals().pop(name, None)"

    def step(self):
        kind = self.random.random()
        if kind < 0.08:
            return self.block("with s.transaction():")
        if kind < 0.11:
            # What a failed block has bound to variables has no counterpart, so they are put back.
            self.run("saved = dict(globals())")
            with contextlib.suppress(ZeroDivisionError), self.scope["s"].transaction():
                text = self.block("with suppress(ZeroDivisionError), s.transaction():")
                raise ZeroDivisionError
            restore = self.forget(), self.run("globals().update(saved); del saved")
            return "\n".join(["saved = dict(globals())", text, "    1 / 0", *restore])
        if kind < 0.14:
            # A program's writes are another writer's, so no variable spans its call.
            before, text, after = self.forget(), self.block("def f():"), self.forget()
            return "\n".join([before, text, "s.define('f', f); s.call('f')", after])
        return self.statement(may_look=True)


def check(session, seed, scale, length):
    seen, expected = [], []
    common = {"np": np, "suppress": contextlib.suppress}
    model = {**common, "xp": np, "s": Model(), "new": row_major, "evaluate": id, "pause": int}
    actual = {**common, "xp": td, "s": session, "new": lambda x: x, "evaluate": td.evaluate}
    actual["pause"] = lambda: pin(session)
    model["see"] = lambda x: expected.append(np.array(x))
    actual["see"] = lambda x: seen.append(np.asarray(x))
    author = Author(seed, model, scale)
    session.clear()
    program = []

    def run(line):
        program.append(line)
        exec(line, actual)
        while expected:
            np.testing.assert_array_equal(seen.pop(), expected.pop(), strict=True)

    try:
        run(author.run(f"s['a'] = {author.data()}"))
        for _ in range(length):
            run(author.step())
        assert list(session) == sorted(model["s"])
        for text in [*(f"s[{n!r}]" for n in model["s"]), *(v for v in VARIABLES if v in model)]:
            run(author.run(f"see({text})"))
    except Exception as error:
        raise AssertionError("the last line went wrong:\n" + "\n".join(program)) from error


@pytest.mark.parametrize(("is_named", "scale"), [(False, 1), (True, 1), (True, 12_000)])
def test_random_programs_give_numpys_answers(server, is_named, scale):
    effort = hypothesis.settings().max_examples
    count = effort * 4 if scale == 1 else effort // 3
    with td.connect(server.address, f"rule {scale}" if is_named else None) as session:
        for seed in range(count):
            check(session, seed + is_named * 10**6, scale, length=40)
