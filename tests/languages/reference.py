"""What the clients are checked against: tensors spelled as bits, and the bare protocol."""

import io
import random
import re

import grpc
import numpy as np

from tensord.v1 import service_pb2 as pb
from tensord.v1.tensor_pb2 import DTYPE_BOOL, DTYPE_F32, DTYPE_I32, DTYPE_I64, DTYPE_STRING, Tensor

CHUNK_BYTES = 1 << 20
SERVICE = "/tensord.v1.TensorService/"
NUMPY_DTYPES = {DTYPE_BOOL: "?", DTYPE_I32: "<i4", DTYPE_I64: "<i8", DTYPE_F32: "<f4"}


def tensor(text: str) -> Tensor:
    """Reads the notation that cases.toml explains."""
    dtype, shape, bits = re.fullmatch(r"(\w+)\[(.*)\](.*)", text, re.DOTALL).groups()
    if words := re.fullmatch(r" (\d+) random bytes", bits):
        data = random.Random(0).randbytes(int(words[1]))
    else:
        data = b"".join(bytes.fromhex(word)[::-1] for word in bits.split())
    extents = [int(extent) for extent in re.findall(r"\d+", shape)]
    return Tensor(dtype=f"DTYPE_{dtype.upper()}", shape=extents, data=data)


def tensor_of(numbers: object, dtype: int = DTYPE_I64) -> Tensor:
    array = np.array(numbers, NUMPY_DTYPES[dtype])
    return Tensor(dtype=dtype, shape=array.shape, data=array.tobytes())


def strings(texts: str | list) -> Tensor:
    array = np.array(texts, object)
    encoded = (text.encode() for text in array.flat)
    data = b"".join(len(text).to_bytes(4, "little") + text for text in encoded)
    return Tensor(dtype=DTYPE_STRING, shape=array.shape, data=data)


def elements(tensor: Tensor) -> object:
    """Returns nested lists of Python's numbers or strings."""
    if tensor.dtype != DTYPE_STRING:
        return np.frombuffer(tensor.data, NUMPY_DTYPES[tensor.dtype]).reshape(tensor.shape).tolist()
    data, texts = io.BytesIO(tensor.data), []
    while length := data.read(4):
        texts.append(data.read(int.from_bytes(length, "little")).decode())
    return np.array(texts, object).reshape(tensor.shape).tolist()


def integers(tensor: Tensor) -> int | list:
    assert tensor.dtype == DTYPE_I64
    return elements(tensor)


def assert_same(actual: Tensor, expected: Tensor) -> None:
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.data[:256].hex() == expected.data[:256].hex()
    whole = actual.data == expected.data  # pytest would take minutes to explain a difference.
    assert whole


class Witness:
    """A handle on a session, over a channel with default settings and no client."""

    def __init__(self, address: str, name: str) -> None:
        self.name = name
        self._channel = grpc.insecure_channel(address)
        opened = self._unary("OpenSession", pb.OpenSessionRequest(name=name))
        self._handle = pb.OpenSessionResponse.FromString(opened).handle

    def __setitem__(self, name: str, value: Tensor) -> None:
        header = {"handle": self._handle, "name": name, "dtype": value.dtype, "shape": value.shape}
        data = value.data
        parts = [pb.UploadRequest(header=header)] + [
            pb.UploadRequest(data=data[start : start + CHUNK_BYTES])
            for start in range(0, len(data), CHUNK_BYTES)
        ]
        self._channel.stream_unary(SERVICE + "Upload")(part.SerializeToString() for part in parts)

    def __getitem__(self, name: str) -> Tensor:
        request = pb.DownloadRequest(handle=self._handle, name=name).SerializeToString()
        stream = self._channel.unary_stream(SERVICE + "Download")(request)
        parts = [pb.DownloadResponse.FromString(part) for part in stream]
        header = parts[0].header
        return Tensor(dtype=header.dtype, shape=header.shape, data=b"".join(p.data for p in parts))

    def store_all(self, names: list[str], value: Tensor) -> None:
        program = {"inputs": {"x": value}, "store": [{"name": n, "local": "x"} for n in names]}
        self._unary("Execute", pb.ExecuteRequest(handle=self._handle, program=program))

    def names(self) -> list[str]:
        page = self._unary("ListTensors", pb.ListTensorsRequest(handle=self._handle))
        return [info.name for info in pb.ListTensorsResponse.FromString(page).tensors]

    def table(self, name: str) -> dict[object, dict[str, object]]:
        """Returns each key's row, read from the columns as from any tensors."""
        columns = {
            each.removeprefix(f"{name}/"): elements(self[each])
            for each in self.names()
            if each.startswith(f"{name}/")
        }
        keys = columns.pop("key")
        assert len(set(keys)) == len(keys)
        return {
            key: dict(zip(columns, row, strict=True))
            for key, *row in zip(keys, *columns.values(), strict=True)
        }

    def session(self) -> pb.SessionInfo:
        reply = self._unary("GetSession", pb.GetSessionRequest(handle=self._handle))
        return pb.GetSessionResponse.FromString(reply).session

    def close(self) -> None:
        """Deletes the session."""
        self._unary("DeleteSession", pb.DeleteSessionRequest(name=self.name))
        self._channel.close()

    def _unary(self, method: str, request) -> bytes:
        return self._channel.unary_unary(SERVICE + method)(request.SerializeToString())
