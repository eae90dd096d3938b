// The peer of the transport benchmarks: a gRPC server with default settings
// that does nothing. Usage: bare_server ADDRESS
//
// GetServerInfo is the empty call. Upload drops what it reads. Download sends
// as many bytes as the name spells in decimal, borrowed from one buffer.

#include <iostream>
#include <string>
#include <string_view>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "tensord/v1/service.grpc.pb.h"

namespace tensord {
namespace {

class Sink final : public grpc::ServerReadReactor<v1::UploadRequest> {
 public:
  Sink() { StartRead(&message_); }

 private:
  void OnReadDone(bool ok) override {
    if (!ok) return Finish(grpc::Status::OK);
    StartRead(&message_);
  }
  void OnDone() override { delete this; }

  v1::UploadRequest message_;
};

class Source final : public grpc::ServerWriteReactor<v1::DownloadResponse> {
 public:
  explicit Source(std::string_view bytes) : rest_(bytes) { OnWriteDone(true); }

 private:
  void OnWriteDone(bool ok) override {
    if (!ok || rest_.empty()) return Finish(grpc::Status::OK);
    const std::string_view chunk = rest_.substr(0, 1 << 20);
    rest_.remove_prefix(chunk.size());
    message_.set_data(absl::MakeCordFromExternal(chunk, [] {}));
    StartWrite(&message_);
  }
  void OnDone() override { delete this; }

  std::string_view rest_;
  v1::DownloadResponse message_;
};

class BareService final : public v1::TensorService::CallbackService {
  grpc::ServerUnaryReactor* GetServerInfo(grpc::CallbackServerContext* context,
                                          const v1::GetServerInfoRequest*,
                                          v1::GetServerInfoResponse*) override {
    grpc::ServerUnaryReactor* reactor = context->DefaultReactor();
    reactor->Finish(grpc::Status::OK);
    return reactor;
  }

  grpc::ServerReadReactor<v1::UploadRequest>* Upload(
      grpc::CallbackServerContext*, v1::UploadResponse*) override {
    return new Sink;
  }

  // Only one download runs at a time.
  grpc::ServerWriteReactor<v1::DownloadResponse>* Download(
      grpc::CallbackServerContext*,
      const v1::DownloadRequest* request) override {
    if (size_t size = 0; absl::SimpleAtoi(request->name(), &size))
      bytes_.resize(size, 'b');
    return new Source(bytes_);
  }

  std::string bytes_;
};

}  // namespace
}  // namespace tensord

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::string address = argv[1];
  tensord::BareService service;
  int port = 0;
  const auto server =
      grpc::ServerBuilder()
          .AddListeningPort(address, grpc::InsecureServerCredentials(), &port)
          .RegisterService(&service)
          .BuildAndStart();
  if (server == nullptr) return 1;
  std::cout << "listening on "
            << (address.ends_with(":0")
                    ? address.substr(0, address.size() - 1) +
                          std::to_string(port)
                    : address)
            << '\n'
            << std::flush;
  server->Wait();
}
