"""Stores a matrix, searches it and updates a row, with nothing but generated stubs."""

import os
import struct

import grpc

from tensord.v1 import service_pb2 as pb
from tensord.v1 import service_pb2_grpc
from tensord.v1.tensor_pb2 import Tensor

channel = grpc.insecure_channel(os.environ.get("TENSORD_ADDRESS", "127.0.0.1:7070"))
stub = service_pb2_grpc.TensorServiceStub(channel)
handle = stub.OpenSession(pb.OpenSessionRequest()).handle


def evaluate(source, **vectors):
    inputs = {n: Tensor(dtype="DTYPE_F32", shape=[2], floats=v) for n, v in vectors.items()}
    program = {"source": source, "inputs": inputs}
    return stub.Execute(pb.ExecuteRequest(handle=handle, program=program))


def print_best_rows(query):
    reply = evaluate("top_k(docs @ query, 2).indices", query=query)
    print("best rows: {}, {}".format(*struct.unpack("<2q", reply.results[0].tensor.data)))


header = pb.UploadHeader(handle=handle, name="docs", dtype="DTYPE_F32", shape=[3, 2])
data = struct.pack("<6f", 1, 0, 0, 1, 0.6, 0.8)
stub.Upload(iter([pb.UploadRequest(header=header), pb.UploadRequest(data=data)]))
print_best_rows([0, 1])

evaluate("docs[0] = row", row=[0, 2])
print_best_rows([0, 1])
stub.CloseSession(pb.CloseSessionRequest(handle=handle))
