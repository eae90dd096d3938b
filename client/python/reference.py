"""Prints docs/python-reference.md, from the signatures and docstrings of the public names."""

import ast
import inspect
import re

import tensord as td
from tensord._functions.ufuncs import Binary, Unary

INTRODUCTION = """\
<!-- `./dev generate` writes this page from the docstrings in client/python. -->
# Python reference

Every public name of `import tensord as td`. [python.md](python.md) is the guide, and
[numpy.md](numpy.md) lists the differences from NumPy. Wherever a function takes an array, it also
takes NumPy arrays, lists and numbers. In a signature, `...` stands for the options of NumPy's
ufuncs: `out=None, *, where=True, dtype=None, casting="same_kind"`."""

# The modules whose functions each chapter lists.
CHAPTERS = {
    "Creating arrays": "creation",
    "Types and shapes": "data_types inspection overlap",
    "Elementwise functions": "elementwise composed_elementwise",
    "Statistics": "statistics averages quantiles histograms logic",
    "Statistics that skip NaN": "nan_reductions",
    "Searching, sorting and sets": "searching sorting sets",
    "Strings": "strings",
    "Indexing and choosing": "indexing choosing diagonals",
    "Writing in place": "in_place",
    "Reshaping, joining and splitting": "manipulation reorientation stacking padding",
    "Products": "products",
    "Signals and fitting": "differences calculus convolution polynomials",
    "Gradients": "gradients",
    "Errors": "errors",
}
IN_FULL = (
    "connect",
    "Session",
    "Array",
    "Table",
    "Rows",
    "Found",
    "evaluate",
    "ProgramInfo",
    "Declaration",
    "start_server",
    "Server",
)


def signature(name, thing):
    """Returns how to call a function, without annotations; of anything else, the name."""
    if inspect.isclass(thing) or not callable(thing):
        return f"`{name}`"
    found = inspect.signature(thing)
    parameters = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    parameters = [p for p in parameters if p.name != "self"]
    if isinstance(thing, Unary | Binary):
        return f"`{name}({', '.join(p.name for p in parameters if p.default is p.empty)}, ...)`"
    return f"`{name}{inspect.Signature(parameters)}`"


def paragraphs(thing):
    """Yields a docstring in Markdown. A section such as "Args:" becomes a list."""
    for paragraph in inspect.getdoc(thing).split("\n\n"):
        title, _, body = paragraph.partition(":\n")
        if title in ("Args", "Attributes"):
            entries = re.findall(r"(?ms)^    (\S+): (.*?)(?=^    \S|\Z)", body)
            yield "\n".join(f"- `{name}`: {' '.join(text.split())}" for name, text in entries)
        elif title in ("Returns", "Raises"):
            yield f"- {title}: {' '.join(body.split())}"
        else:
            yield " ".join(paragraph.split())


def caught_as(thing):
    """Returns a sentence that names the standard exceptions that one of tensord's errors is."""
    if not (inspect.isclass(thing) and issubclass(thing, td.Error)):
        return ""
    own = [kind for kind in thing.__mro__ if issubclass(kind, td.Error)]
    bases = {base for kind in own for base in kind.__bases__} - {*own, Exception}
    names = [f"{base.__module__}.{base.__name__}".removeprefix("builtins.") for base in bases]
    return f" Also a kind of `{'` and `'.join(sorted(names))}`." if names else ""


def listing(things):
    """Returns a list with an item for each object, under its own name first."""
    names = {}
    for name, thing in things.items():
        names.setdefault(id(thing), []).append(name)
    items = []
    for group in names.values():
        thing = things[group[0]]
        first, *others = sorted(group, key=lambda name: name != getattr(thing, "__name__", ""))
        also = "".join(f", `{name}`" for name in others)
        text = "".join(f"\n{p}" if p.startswith("- ") else f" {p}" for p in paragraphs(thing))
        text += caught_as(thing)
        items.append(f"- {signature(first, thing)}{also}:{text}".replace("\n", "\n  "))
    return "\n".join(sorted(items))


def in_full(name):
    """Yields the section of a class or a function."""
    thing = getattr(td, name)
    yield f"## {name}"
    if not inspect.isclass(thing):
        yield signature(f"td.{name}", thing)
    yield from paragraphs(thing)
    members = {
        key: member
        for key, member in inspect.getmembers(thing)
        if inspect.isclass(thing) and not key.startswith("_")
        if str(getattr(getattr(member, "fget", member), "__module__", "")).startswith("tensord")
    }
    if members:
        yield listing(members)


def page():
    """Yields the page's paragraphs."""
    yield INTRODUCTION
    for name in IN_FULL:
        yield from in_full(name)
    homes = {
        alias.asname or alias.name: statement.module.rpartition(".")[2]
        for statement in ast.parse(inspect.getsource(td)).body
        if isinstance(statement, ast.ImportFrom)
        for alias in statement.names
    }
    rest = {name: getattr(td, name) for name in td.__all__ if name not in IN_FULL}
    for title, modules in CHAPTERS.items():
        yield f"## {title}"
        yield listing({k: rest.pop(k) for k in list(rest) if homes.get(k) in modules.split()})
    for module in td.linalg, td.fft, td.random, td.nn, td.lib.stride_tricks:
        yield f"## {module.__name__.replace('tensord', 'td')}"
        yield from paragraphs(module)
        yield listing({name: getattr(module, name) for name in module.__all__})
    if unlisted := [name for name, thing in rest.items() if callable(thing)]:
        raise SystemExit(f"CHAPTERS lacks the modules of {unlisted}")
    yield "## Dtypes and constants"
    yield ", ".join(f"`{name}`" for name, thing in rest.items() if not inspect.ismodule(thing))


print("\n\n".join(page()))
