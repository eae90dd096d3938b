// The real binary, and a well-behaved client that watches the session "shop".

#ifndef TENSORD_TESTS_FAULTS_FAULT_FIXTURE_H_
#define TENSORD_TESTS_FAULTS_FAULT_FIXTURE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/time/clock.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tensord/client/error.h"
#include "tests/bare_client/bare_client.h"
#include "tests/server_process/server_process.h"
#include "tests/server_process/usage.h"

namespace tensord {

inline constexpr int64_t kMiB = 1 << 20;

// Hours of arithmetic in next to no memory. It writes the name `sum`.
inline constexpr std::string_view kEndless =
    "_row = arange(1e6); sum = max(_row[:, None] * _row + _row[:, None])";

MATCHER(Succeeds, "") {
  *result_listener << arg.status();
  return arg.ok();
}

template <typename T>
std::string ReasonOf(const absl::StatusOr<T>& result) {
  return client::ErrorReason(result.status());
}

class FaultFixture : public testing::Test {
 protected:
  void SetUp() override { StartServer(); }

  // Work that a failed test left running could hold up an orderly exit.
  void TearDown() override {
    if (!HasFailure()) EXPECT_EQ(server_->Stop(), 0);
  }

  // Kills any server that runs.
  void StartServer(std::vector<std::string> flags = {"--memory_limit=3GiB"},
                   std::string_view open = "name: 'shop'") {
    server_.reset();
    flags.insert(flags.end(), {"--threads=2", "--minloglevel=1"});
    server_ = ServerProcess::Start(flags).value();
    watcher_ = Connect(open);
  }

  std::unique_ptr<BareClient> Connect(
      std::string_view open = "name: 'shop'") const {
    auto client = std::make_unique<BareClient>(server_->address());
    EXPECT_EQ(client->Open(open), absl::OkStatus());
    return client;
  }

  // Sends a request, and does not wait for the reply.
  static std::unique_ptr<BareCall> Begin(
      const BareClient& client, std::string_view method,
      const google::protobuf::Message& request,
      absl::Duration timeout = kPatience) {
    std::unique_ptr<BareCall> call = client.Start(method, timeout);
    call->Send(request);
    if (method != "Upload" && method != "ExecuteStream") call->EndSending();
    return call;
  }

  static v1::ExecuteStreamRequest InStream(const v1::ExecuteRequest& request) {
    v1::ExecuteStreamRequest message;
    *message.mutable_request() = request;
    return message;
  }

  // The first element of what `statements` print, as an i64.
  int64_t Number(std::string_view statements) const {
    return watcher_->Eval(statements).value().results(0).tensor().ints(0);
  }

  int64_t UsedBytes() const { return watcher_->Session().value().used_bytes(); }
  // By more than the plan that a stored program keeps.
  bool UsesMoreThan(int64_t bytes) const {
    return UsedBytes() > bytes + (16 << 10);
  }
  int64_t Resident() const { return ResidentBytes(server_->pid()); }
  absl::Duration Cpu() const { return CpuTime(server_->pid()); }

  [[nodiscard]] static bool Eventually(absl::FunctionRef<bool()> holds,
                                       absl::Duration within = kPatience) {
    for (const absl::Time start = absl::Now(); !holds();) {
      const absl::Duration waited = absl::Now() - start;
      if (waited > within) return false;
      // Asking takes some of the server's CPU time too.
      absl::SleepFor(absl::Milliseconds(2) + waited / 8);
    }
    return true;
  }

  // Returns once the server has done all that it can for now.
  void AwaitRest() const {
    for (absl::Duration before = -absl::Seconds(1);
         Cpu() - before > absl::Milliseconds(2);) {
      before = Cpu();
      absl::SleepFor(absl::Milliseconds(200));
    }
  }

  // Whether the session's charge returns to `bytes`, which shows that the work
  // has ended, before the server has computed for another second.
  testing::AssertionResult ComesBackTo(int64_t bytes) const {
    const absl::Duration limit = Cpu() + absl::Seconds(1);
    if (Eventually([&] { return !UsesMoreThan(bytes) || Cpu() > limit; }) &&
        Cpu() <= limit) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure()
           << (Cpu() > limit ? "it went on computing" : "it is idle")
           << ", and holds " << UsedBytes() - bytes << " bytes more";
  }

  std::unique_ptr<ServerProcess> server_;
  std::unique_ptr<BareClient> watcher_;
};

}  // namespace tensord

#endif  // TENSORD_TESTS_FAULTS_FAULT_FIXTURE_H_
