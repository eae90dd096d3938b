// A server with a data directory, and a handle on its durable session "ledger".

#ifndef TENSORD_TESTS_END_TO_END_DURABLE_FIXTURE_H_
#define TENSORD_TESTS_END_TO_END_DURABLE_FIXTURE_H_

#include <csignal>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/end-to-end/operated_fixture.h"

namespace tensord {

class DurableFixture : public OperatedFixture {
 protected:
  std::filesystem::path data() const { return folder_ / "new" / "data"; }
  std::string DataFlag() const { return "--data_dir=" + data().string(); }

  // Kills the server, if there is one, and starts the next.
  void Boot(std::vector<std::string> flags = {},
            std::string_view entries = "") {
    if (server_ != nullptr) server_->Stop(SIGKILL);
    flags.push_back(DataFlag());
    Operate(flags, entries);
    handle_ =
        Call(&Stub::OpenSession, "name: 'ledger' durable: true")->handle();
  }

  // Uploads Iota(count).
  Reply<v1::UploadResponse> Put(std::string_view name, int32_t count,
                                std::string_view options = "") {
    return Upload(absl::StrCat("name: '", name, "' dtype: DTYPE_I32 shape: ",
                               count, " ", options),
                  Iota(count));
  }

  Reply<Downloaded> Get(std::string_view name) {
    return Download(absl::StrCat("name: '", name, "'"));
  }

  Reply<v1::ExecuteResponse> Eval(std::string_view source) {
    return Execute(absl::StrCat("source: \"", source, "\""));
  }

  // Of the first result.
  std::vector<std::string> Texts(std::string_view source) {
    const auto reply = Eval(source);
    if (reply->results().empty()) return {};
    const auto& strings = reply->results(0).tensor().strings();
    return {strings.begin(), strings.end()};
  }

  // The messages, joined. `meanwhile` runs after the first.
  Reply<v1::DumpSessionResponse> Dump(
      std::string_view request = "name: 'ledger'",
      const std::function<void(grpc::ClientContext&)>& meanwhile = nullptr) {
    grpc::ClientContext context;
    const auto reader = stub_->DumpSession(
        WithToken(context), Proto<v1::DumpSessionRequest>(request));
    Reply<v1::DumpSessionResponse> reply;
    if (reader->Read(&reply.response) && meanwhile) meanwhile(context);
    absl::Cord bytes = reply.response.data();
    for (v1::DumpSessionResponse message; reader->Read(&message);) {
      EXPECT_FALSE(message.has_session());
      bytes.Append(message.data());
    }
    reply.response.set_data(bytes);
    reply.status = reader->Finish();
    return reply;
  }

  std::string Dumped() { return std::string(Dump()->data()); }

  Reply<v1::RestoreSessionResponse> Restore(std::string_view header,
                                            std::string_view bytes) {
    constexpr size_t kPart = 100'003;
    grpc::ClientContext context;
    Reply<v1::RestoreSessionResponse> reply;
    const auto writer =
        stub_->RestoreSession(WithToken(context), &reply.response);
    v1::RestoreSessionRequest message;
    *message.mutable_header() = Proto<v1::RestoreHeader>(header);
    for (size_t sent = 0; writer->Write(message) && sent < bytes.size();
         sent += kPart) {
      message.Clear();
      message.set_data(bytes.substr(sent, kPart));
    }
    writer->WritesDone();
    reply.status = writer->Finish();
    return reply;
  }
};

}  // namespace tensord

#endif  // TENSORD_TESTS_END_TO_END_DURABLE_FIXTURE_H_
