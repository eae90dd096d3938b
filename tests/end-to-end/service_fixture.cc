#include "tests/end-to-end/service_fixture.h"

#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "grpcpp/create_channel.h"

namespace tensord {
namespace {

// Only a test that is failing waits this long.
constexpr absl::Duration kPatience = absl::Seconds(60);

}  // namespace

internal::v1::ErrorInfo ErrorInfoOf(const grpc::Status& status) {
  internal::v1::RpcStatus rich;
  internal::v1::ErrorInfo info;
  if (rich.ParseFromString(status.error_details()) &&
      rich.details_size() == 1) {
    CHECK(info.ParseFromString(rich.details(0).value()));
  }
  return info;
}

std::string Iota(int32_t count) {
  std::vector<int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * 4};
}

void ServiceFixture::StartServer(std::vector<std::string> flags) {
  flags.insert(flags.begin(),
               {"--threads=2", "--memory_limit=256MiB",
                log_path_.empty() ? "--minloglevel=1" : "--v=0"});
  server_ = ServerProcess::Start(flags, log_path_).value();
  channel_ = grpc::CreateChannel(server_->address(),
                                 grpc::InsecureChannelCredentials());
  stub_ = v1::TensorService::NewStub(channel_);
  handle_ = Call(&Stub::OpenSession, "name: 'shop'")->handle();
}

void ServiceFixture::TearDown() { EXPECT_EQ(server_->Stop(), 0); }

grpc::ClientContext* ServiceFixture::WithToken(
    grpc::ClientContext& context) const {
  if (!token_.empty()) context.AddMetadata("authorization", "Bearer " + token_);
  return &context;
}

Reply<v1::ExecuteResponse> ServiceFixture::Execute(std::string_view program,
                                                   std::string_view options) {
  return Call(&Stub::Execute,
              absl::StrCat("encoding: ENCODING_NUMBERS program {", program,
                           "} ", options));
}

Reply<v1::ExecuteResponse> ServiceFixture::Eval(std::string_view source,
                                                std::string_view options) {
  return Execute(absl::StrCat("source: \"", source, "\""), options);
}

v1::UploadRequest ServiceFixture::Header(std::string_view text) const {
  v1::UploadRequest request;
  *request.mutable_header() = WithHandle<v1::UploadHeader>(text);
  return request;
}

Reply<v1::UploadResponse> ServiceFixture::Upload(std::string_view header,
                                                 std::string_view bytes,
                                                 size_t chunk) {
  grpc::ClientContext context;
  Reply<v1::UploadResponse> reply;
  const auto writer = stub_->Upload(WithToken(context), &reply.response);
  bool open = writer->Write(Header(header));
  for (size_t sent = 0; open && sent < bytes.size(); sent += chunk) {
    v1::UploadRequest request;
    request.set_data(bytes.substr(sent, chunk));
    open = writer->Write(request);
  }
  writer->WritesDone();
  reply.status = writer->Finish();
  return reply;
}

Reply<Downloaded> ServiceFixture::Download(std::string_view request) {
  grpc::ClientContext context;
  const auto reader = stub_->Download(WithToken(context),
                                      WithHandle<v1::DownloadRequest>(request));
  Reply<Downloaded> reply;
  for (v1::DownloadResponse message; reader->Read(&message);) {
    if (message.has_header()) reply.response.header = message.header();
    reply.response.total_bytes += message.total_bytes();
    absl::AppendCordToString(message.data(), &reply.response.bytes);
    reply.response.crc32c = message.crc32c();
  }
  reply.status = reader->Finish();
  return reply;
}

std::vector<int64_t> ServiceFixture::Ints(std::string_view name) {
  const auto reply =
      Execute(absl::StrCat("steps { inputs { stored: '", name,
                           "' } index {} outputs: 'it' } fetch: 'it'"));
  if (reply->results().empty()) return {};
  const auto& ints = reply->results(0).tensor().ints();
  return {ints.begin(), ints.end()};
}

void ServiceFixture::AwaitUsedBytes(int64_t bytes) {
  const absl::Time deadline = absl::Now() + kPatience;
  while (Session().used_bytes() != bytes) ASSERT_LT(absl::Now(), deadline);
}

void ServiceFixture::AwaitUsedBytesAbove(int64_t bytes) {
  const absl::Time deadline = absl::Now() + kPatience;
  while (Session().used_bytes() <= bytes) ASSERT_LT(absl::Now(), deadline);
}

void ServiceFixture::AwaitUsedBytesOtherThan(int64_t bytes) {
  const absl::Time deadline = absl::Now() + kPatience;
  while (Session().used_bytes() == bytes) ASSERT_LT(absl::Now(), deadline);
}

}  // namespace tensord
