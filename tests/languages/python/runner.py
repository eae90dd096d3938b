"""Serves the commands of ../runner.py with the Python client."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
from reference import elements, strings

import tensord as td
from tensord.v1.tensor_pb2 import Dtype, Tensor

INTEGERS = [f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
DTYPES = {
    number: np.dtype(getattr(td, name))
    for number, name in enumerate(["bool", *INTEGERS, *FLOATS, "string"], Dtype.DTYPE_BOOL)
}


class Marker(
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamUnaryClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    def intercept_unary_unary(self, continuation, details, request):
        marked = details._replace(metadata=[*details.metadata, ("x-runner", "yes")])
        return continuation(marked, request)

    intercept_unary_stream = intercept_stream_unary = intercept_unary_unary
    intercept_stream_stream = intercept_unary_unary


def load(word):
    tensor = Tensor.FromString(Path(word.removeprefix("tensor:")).read_bytes())
    if tensor.dtype == Dtype.DTYPE_STRING:
        return np.array(elements(tensor), td.string)
    return np.frombuffer(tensor.data, DTYPES[tensor.dtype]).reshape(tuple(tensor.shape))


def plain(word):
    kind, text = word.split(":", 1)
    match kind:
        case "tensor":
            return load(word)
        case "bool":
            return text == "true"
        case "string":
            return text
        case "malformed":
            return "\ud800"
    return float(text) if kind == "float" else int(text)


def operand(session, word):
    kind, text = word.split(":", 1)
    if kind == "stored":
        return session[text]
    return td.asarray(load(word), device=session) if kind == "tensor" else plain(word)


def save(array, file="result.pb"):
    array = np.asarray(array)
    [dtype] = (number for number, dtype in DTYPES.items() if dtype == array.dtype)
    data = strings(array.tolist()).data if dtype == Dtype.DTYPE_STRING else array.tobytes()
    Path(file).write_bytes(Tensor(dtype=dtype, shape=array.shape, data=data).SerializeToString())


def save_rows(*pages):
    for page, rows in enumerate(pages):
        for name, array in rows.items():
            save(array, f"rows.{page}.{name}.pb")


def numbers(array):
    for element in np.asarray(array).ravel().tolist():
        yield from (element.real, element.imag) if isinstance(element, complex) else [element]


def define(session, name):
    factor = session["factor"]
    session.define(name, lambda x: x * factor, np.zeros(2, np.float32), results=["y"])


def run(session, words):
    match words:
        case ["close"]:
            session.close()
        case ["upload", name, tensor]:
            session[name] = load(tensor)
            return session.version(name)
        case ["append", name, tensor]:
            session.append(name, load(tensor))
            return session.version(name)
        case ["delete", name]:
            del session[name]
        case ["list", prefix]:
            return " ".join(name for name in session if name.startswith(prefix))
        case ["download", name]:
            save(session[name])
        case ["numbers", name]:
            return " ".join(map(str, numbers(session[name])))
        case ["version", name]:
            return session.version(name)
        case ["wait", name, newer_than, seconds]:
            session.wait(name, newer_than=int(newer_than), timeout=float(seconds))
            return session.version(name)
        case ["fetch", x]:
            save(operand(session, x))
        case ["compute", function, *inputs]:
            save(getattr(td, function)(*(operand(session, x) for x in inputs)))
        case ["rename", source, target]:
            with session.transaction(require={target: 0}):
                session[target] = session[source]
                del session[source]
        case ["increment", name, count, "", *beside]:
            with ThreadPoolExecutor(int(count) + 1) as threads:
                fetches = threads.map(lambda x: save(operand(session, x) + 0), beside)
                sums = threads.map(lambda _: session[name].__iadd__(1), range(int(count)))
                list(itertools.chain(fetches, sums))
        case ["eval", source, *pairs]:
            inputs = {k: operand(session, x) for k, x in zip(pairs[::2], pairs[1::2], strict=True)}
            if (results := session.eval(source, **inputs)) is not None:
                save(results[-1] if isinstance(results, tuple) else results)
        case ["define", name, signature, source]:
            session.define(name, source, signature=signature)
        case ["define", name]:
            define(session, name)
        case ["deploy", name, old, tensor]:
            with session.transaction():
                session["factor"] = load(tensor)
                define(session, name)
                del session.programs[old]
        case ["called", name, x]:
            return session.call_with_version(name, x=load(x))[1]
        case ["call", name, x]:
            save(session.call(name, x=plain(x)))
        case ["table", name, *command]:
            return run_on_table(session, session.table(name), command)
        case _:
            raise ValueError(words)
    return ""


def named(pairs):
    return dict(zip(pairs[::2], map(plain, pairs[1::2]), strict=True))


def selection(columns, where=None, *pairs):
    """Returns the keyword arguments for COLUMNS and a FILTER."""
    chosen = {"columns": columns.split(",")} if columns else {}
    return chosen | ({"where": where, "parameters": named(pairs)} if where else {})


def run_on_table(session, table, words):
    match words:
        case ["upsert", keys, *pairs]:
            return table.upsert(load(keys), **named(pairs))
        case ["delete", keys]:
            return table.delete(load(keys))
        case ["delete_where", where, *pairs]:
            return table.delete(where=where, parameters=named(pairs))
        case ["count", where, *pairs]:
            return table.count(where, named(pairs)) if where else len(table)
        case ["get", keys, columns]:
            rows = table.get(load(keys), **selection(columns))
            save_rows({**rows, "found": rows.found})
        case ["scan", after, limit, *rest]:
            save_rows(table.scan(plain(after) if after else None, int(limit), **selection(*rest)))
        case ["pages", limit, *rest]:
            save_rows(*table.pages(int(limit), **selection(*rest)))
        case ["search", column, query, k, metric, *rest]:
            save_rows(table.search(column, load(query), int(k), metric=metric, **selection(*rest)))
        case ["set_column", column, values]:
            table[column] = plain(values)
        case ["fill_column", column, row]:
            table.add_column(column, load(row))
        case ["drop_column", column]:
            del table[column]
        case ["drop"]:
            table.drop()
        case ["replace", keys, column, values, old, name]:
            with session.transaction(require={name: 0}):
                table.upsert(load(keys), {column: load(values)})
                table.delete(load(old))
                session[name] = load(values)
        case _:
            raise ValueError(words)
    return ""


def main():
    session = None
    for line in sys.stdin:
        words = line.removesuffix("\n").split("\t")
        try:
            if words[0] == "open":
                durable = False if words[2:] == ["in_memory"] else None
                session = td.connect(
                    session=words[1] or None, durable=durable, interceptors=[Marker()]
                )
            print("ok", "" if words[0] == "open" else run(session, words), sep="\t", flush=True)
        except td.Error as error:
            message = repr(str(error))
            if "line" in error.metadata:
                message += " at {line}:{column}".format_map(error.metadata)
            print("error", error.code.value[0], error.reason, message, sep="\t", flush=True)


main()
