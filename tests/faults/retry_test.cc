// Writes whose replies are lost, and that are sent again with the same id.

#include <utility>

#include "absl/strings/str_cat.h"
#include "tests/client/cli/scratch_folder.h"
#include "tests/faults/fault_fixture.h"

namespace tensord {
namespace {

constexpr const char* kWrites[] = {"Execute", "ExecuteStream", "CallProgram",
                                   "Upload"};

class RetryTest : public FaultFixture {
 protected:
  void SetUp() override {
    Restart();
    ASSERT_THAT(watcher_->Eval("count = zeros(1, dtype=i64)"), Succeeds());
    auto define = watcher_->Make<v1::DefineProgramRequest>("name: 'add'");
    *define.mutable_definition()->mutable_body() =
        watcher_->Text("count += 1").program();
    ASSERT_THAT(watcher_->Call("DefineProgram", define), Succeeds());
  }

  void Restart() {
    StartServer({"--data_dir=" + data_.path().string()},
                "name: 'shop' durable: true");
  }

  uint64_t VersionOfCount() const {
    return watcher_
        ->Call<v1::GetTensorInfoResponse>(
            "GetTensorInfo",
            watcher_->Make<v1::GetTensorInfoRequest>("name: 'count'"))
        .value()
        .tensor()
        .version();
  }

  // Adds 1 to `count`, which is `before`, and does not wait for the reply.
  static std::unique_ptr<BareCall> Add(const BareClient& client,
                                       std::string_view method,
                                       int64_t before) {
    const std::string id = absl::StrCat("request_id: 'after ", before, "'");
    std::unique_ptr<BareCall> call = client.Start(method);
    if (method == "Upload") {
      auto upload = client.Make<v1::UploadRequest>(absl::StrCat(
          "header { name: 'count' dtype: DTYPE_I64 shape: 1 ", id, " }"));
      const int64_t after = before + 1;
      upload.set_data(std::string_view(reinterpret_cast<const char*>(&after),
                                       sizeof(after)));
      call->Send(upload);
    } else if (method == "CallProgram") {
      call->Send(client.Make<v1::CallProgramRequest>("name: 'add' " + id));
    } else {
      auto request = client.Make<v1::ExecuteRequest>(id);
      *request.mutable_program() = client.Text("count += 1").program();
      if (method == "Execute") call->Send(request);
      if (method == "ExecuteStream") call->Send(InStream(request));
    }
    call->EndSending();
    return call;
  }

  // Whether the reply says that an earlier try was applied, and the version.
  static std::pair<bool, uint64_t> Receipt(std::string_view method,
                                           BareCall& call) {
    const std::string reply = call.Finish().value().at(0);
    if (method == "Upload") {
      const auto upload = Parsed<v1::UploadResponse>(reply);
      return {upload.already_applied(), upload.tensor().version()};
    }
    const v1::ExecuteResponse response =
        method == "Execute" ? Parsed<v1::ExecuteResponse>(reply)
        : method == "CallProgram"
            ? Parsed<v1::CallProgramResponse>(reply).response()
            : Parsed<v1::ExecuteStreamResponse>(reply).response();
    return {response.already_applied(), response.version()};
  }

 private:
  template <typename Message>
  static Message Parsed(const std::string& bytes) {
    Message message;
    EXPECT_TRUE(message.ParseFromString(bytes));
    return message;
  }

  const cli::ScratchFolder data_;
};

TEST_F(RetryTest, AWriteThatWasAppliedIsNotAppliedAgainEvenAfterAKill) {
  int64_t count = 0;
  for (const char* method : kWrites) {
    for (const bool kill : {false, true}) {
      SCOPED_TRACE(absl::StrCat(method, kill ? " across a kill" : ""));
      const auto caller = Connect();
      const auto lost = Add(*caller, method, count);
      ASSERT_TRUE(Eventually([&] { return Number("count") == count + 1; }));
      const uint64_t version = VersionOfCount();
      caller->Vanish();
      if (kill) Restart();

      EXPECT_EQ(Receipt(method, *Add(*watcher_, method, count)),
                std::pair(true, version));
      EXPECT_EQ(Number("count"), ++count);
      EXPECT_EQ(VersionOfCount(), version);
    }
  }
}

TEST_F(RetryTest, AWriteWhoseFateIsUnknownIsAppliedOnce) {
  int64_t count = 0;
  for (const char* method : kWrites) {
    for (const int microseconds : {0, 300, 1500}) {
      SCOPED_TRACE(absl::StrCat(method, " killed after ", microseconds, " us"));
      const auto caller = Connect();
      const auto lost = Add(*caller, method, count);
      absl::SleepFor(absl::Microseconds(microseconds));
      Restart();
      const bool applied = Number("count") > count;
      EXPECT_EQ(Receipt(method, *Add(*watcher_, method, count)).first, applied);
      EXPECT_EQ(Number("count"), ++count);
    }
  }
}

TEST_F(RetryTest, OfTriesThatOverlapOneIsApplied) {
  int64_t count = 0;
  for (const char* method : kWrites) {
    SCOPED_TRACE(method);
    std::vector<std::unique_ptr<BareCall>> tries(8);
    for (auto& call : tries) call = Add(*watcher_, method, count);
    int applied = 0;
    for (const auto& call : tries) {
      const auto [already_applied, version] = Receipt(method, *call);
      applied += already_applied ? 0 : 1;
      EXPECT_EQ(version, VersionOfCount());
    }
    EXPECT_EQ(applied, 1);
    EXPECT_EQ(Number("count"), ++count);
  }
}

}  // namespace
}  // namespace tensord
