// The cost of the hop through a server that does not own the session. Both
// servers run in this process, since their leases are in its memory.

#include <string>

#include "absl/log/check.h"
#include "bench/transport/cases.h"
#include "bench/transport/report.h"
#include "grpcpp/create_channel.h"
#include "tests/server/forwarding/pod.h"

namespace tensord::bench {
namespace {

using Stub = v1::TensorService::Stub;

constexpr int64_t kChunkBytes = 1 << 20;
constexpr int kChunks = 256;
constexpr int kCalls = 200;

std::unique_ptr<Stub> Connect(const rpc::Pod& pod) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return v1::TensorService::NewStub(grpc::CreateCustomChannel(
      pod.address().Text(), grpc::InsecureChannelCredentials(), arguments));
}

double ExecuteMicroseconds(Stub& stub, const std::string& handle) {
  v1::ExecuteRequest request;
  request.set_handle(handle);
  v1::Program& program = *request.mutable_program();
  v1::Tensor& one = (*program.mutable_inputs())["one"];
  one.set_dtype(v1::DTYPE_F32);
  one.add_floats(1);
  program.add_fetch("one");
  Samples seconds(kCalls);
  for (double& sample : seconds) {
    sample = SecondsOf([&] {
      grpc::ClientContext context;
      v1::ExecuteResponse response;
      CHECK(stub.Execute(&context, request, &response).ok());
      CHECK_EQ(response.results_size(), 1);
    });
  }
  return Quantile(seconds, 0.5) * 1e6;
}

double UploadRate(Stub& stub, const std::string& handle) {
  v1::UploadRequest first;
  v1::UploadHeader& header = *first.mutable_header();
  header.set_handle(handle);
  header.set_name("x");
  header.set_dtype(v1::DTYPE_U8);
  header.add_shape(kChunks * kChunkBytes);
  v1::UploadRequest chunk;
  const std::string bytes(kChunkBytes, 'x');
  chunk.set_data(absl::MakeCordFromExternal(bytes, [] {}));
  return kChunks * kChunkBytes / 1e9 / SecondsOf([&] {
           grpc::ClientContext context;
           v1::UploadResponse response;
           const auto writer = stub.Upload(&context, &response);
           CHECK(writer->Write(first));
           for (int i = 0; i < kChunks; ++i) CHECK(writer->Write(chunk));
           CHECK(writer->WritesDone() && writer->Finish().ok());
         });
}

double DownloadRate(Stub& stub, const std::string& handle) {
  v1::DownloadRequest request;
  request.set_handle(handle);
  request.set_name("x");
  return kChunks * kChunkBytes / 1e9 / SecondsOf([&] {
           grpc::ClientContext context;
           const auto reader = stub.Download(&context, request);
           int64_t bytes = 0;
           for (v1::DownloadResponse chunk; reader->Read(&chunk);) {
             bytes += std::ssize(chunk.data());
           }
           CHECK(reader->Finish().ok() && bytes == kChunks * kChunkBytes);
         });
}

}  // namespace

void ThroughAnotherServer(const std::string& name) {
  cluster::FakeLeases leases;
  leases.pods["owner"] = cluster::Presence::kExists;
  const rpc::Pod owner("owner", leases);
  const rpc::Pod other("other", leases);
  const std::unique_ptr<Stub> direct = Connect(owner);
  const std::unique_ptr<Stub> forwarded = Connect(other);
  const std::string handle = owner.backend().store.Open({}).value().handle;

  const auto compare = [&](const char* row, const char* unit, auto measure) {
    Print({name + row, unit, "a call of the owner"},
          Interleave(
              15, [&] { return measure(*forwarded, handle); },
              [&] { return measure(*direct, handle); }));
  };
  compare("/tiny_execute", "us", ExecuteMicroseconds);
  compare("/upload", "GB/s", UploadRate);
  compare("/download", "GB/s", DownloadRate);
}

}  // namespace tensord::bench
