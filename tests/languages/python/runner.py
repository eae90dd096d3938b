"""Serves the commands of ../runner.py with the Python client."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np

import tensord as td
from tensord.v1.tensor_pb2 import Dtype, Tensor

INTEGERS = [f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
DTYPES = {
    number: np.dtype(getattr(td, name))
    for number, name in enumerate(["bool", *INTEGERS, *FLOATS], Dtype.DTYPE_BOOL)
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
    return np.frombuffer(tensor.data, DTYPES[tensor.dtype]).reshape(tuple(tensor.shape))


def operand(session, word):
    kind, text = word.split(":", 1)
    if kind == "stored":
        return session[text]
    if kind == "tensor":
        return td.asarray(load(word), device=session)
    if kind == "bool":
        return text == "true"
    return float(text) if kind == "float" else int(text)


def save(array):
    array = np.asarray(array)
    [dtype] = (number for number, dtype in DTYPES.items() if dtype == array.dtype)
    tensor = Tensor(dtype=dtype, shape=array.shape, data=array.tobytes())
    Path("result.pb").write_bytes(tensor.SerializeToString())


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
            save(session.call(name, x=load(x)))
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
