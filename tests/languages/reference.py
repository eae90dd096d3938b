"""What the clients are checked against: tensors spelled as bits, and the bare protocol."""

import random
import re

import grpc
import numpy as np

from tensord.v1 import service_pb2 as pb
from tensord.v1.tensor_pb2 import DTYPE_I64, Tensor

CHUNK_BYTES = 1 << 20
SERVICE = "/tensord.v1.TensorService/"


def tensor(text: str) -> Tensor:
    """Reads the notation that cases.toml explains."""
    dtype, shape, bits = re.fullmatch(r"(\w+)\[(.*)\](.*)", text, re.DOTALL).groups()
    if words := re.fullmatch(r" (\d+) random bytes", bits):
        data = random.Random(0).randbytes(int(words[1]))
    else:
        data = b"".join(bytes.fromhex(word)[::-1] for word in bits.split())
    extents = [int(extent) for extent in re.findall(r"\d+", shape)]
    return Tensor(dtype=f"DTYPE_{dtype.upper()}", shape=extents, data=data)


def tensor_of(integers: int | list) -> Tensor:
    array = np.array(integers, "<i8")
    return Tensor(dtype="DTYPE_I64", shape=array.shape, data=array.tobytes())


def integers(tensor: Tensor) -> int | list:
    assert tensor.dtype == DTYPE_I64
    return np.frombuffer(tensor.data, "<i8").reshape(tensor.shape).tolist()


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

    def session(self) -> pb.SessionInfo:
        reply = self._unary("GetSession", pb.GetSessionRequest(handle=self._handle))
        return pb.GetSessionResponse.FromString(reply).session

    def close(self) -> None:
        """Deletes the session."""
        self._unary("DeleteSession", pb.DeleteSessionRequest(name=self.name))
        self._channel.close()

    def _unary(self, method: str, request) -> bytes:
        return self._channel.unary_unary(SERVICE + method)(request.SerializeToString())
