"""Stores a matrix, searches it and updates a row, with nothing but generated stubs."""

import os
import struct

import grpc

from tensord.v1 import service_pb2 as pb
from tensord.v1 import service_pb2_grpc

channel = grpc.insecure_channel(os.environ.get("TENSORD_ADDRESS", "127.0.0.1:7070"))
stub = service_pb2_grpc.TensorServiceStub(channel)
handle = stub.OpenSession(pb.OpenSessionRequest()).handle


def with_docs(vector):
    literal = {"dtype": "DTYPE_F32", "shape": [2], "floats": vector}
    return [{"stored": "docs"}, {"literal": literal}]


def print_best_rows(query):
    steps = [
        {"matmul": {}, "inputs": with_docs(query), "outputs": ["scores"]},
        {"top_k": {"k": {"value": 2}}, "inputs": [{"local": "scores"}], "outputs": ["", "rows"]},
    ]
    program = {"steps": steps, "fetch": ["rows"]}
    reply = stub.Execute(pb.ExecuteRequest(handle=handle, program=program))
    print("best rows: {}, {}".format(*struct.unpack("<2q", reply.results[0].tensor.data)))


header = pb.UploadHeader(handle=handle, name="docs", dtype="DTYPE_F32", shape=[3, 2])
data = struct.pack("<6f", 1, 0, 0, 1, 0.6, 0.8)
stub.Upload(iter([pb.UploadRequest(header=header), pb.UploadRequest(data=data)]))
print_best_rows([0, 1])

first_row = {"subscripts": [{"at": {"value": 0}}]}
write = {"write": first_row, "inputs": with_docs([0, 2]), "outputs": ["updated"]}
update = {"steps": [write], "store": [{"name": "docs", "local": "updated"}]}
stub.Execute(pb.ExecuteRequest(handle=handle, program=update))
print_best_rows([0, 1])
stub.CloseSession(pb.CloseSessionRequest(handle=handle))
