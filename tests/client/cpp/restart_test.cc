// What becomes of an open session when the real server is killed and restarted.

#include <unistd.h>

#include <filesystem>
#include <numeric>
#include <vector>

#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tensord/client/client.h"
#include "tests/server_process/server_process.h"

namespace tensord::client {
namespace {

using ::testing::ElementsAre;

// More than gRPC's buffers hold, so that a restart breaks its transfer off.
std::vector<int32_t> ManyNumbers() {
  std::vector<int32_t> numbers(4'000'001);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

class RestartTest : public testing::Test {
 protected:
  RestartTest() {
    std::filesystem::create_directory(folder_);
    Restart();
  }
  ~RestartTest() override {
    server_.reset();
    std::filesystem::remove_all(folder_);
  }

  void Restart() {
    server_.reset();
    server_ = ServerProcess::Start({"--listen=" + client_.address(),
                                    "--data_dir=" + folder_ + "/data"})
                  .value();
  }

  const std::string folder_ =
      absl::StrCat(testing::TempDir(), "restart-", getpid());
  const Client client_{absl::StrCat("unix:", folder_, "/socket")};
  std::unique_ptr<ServerProcess> server_;
  const std::vector<int32_t> numbers_ = {1, 2};
};

TEST_F(RestartTest, NamedSessionGoesOnAndAppliesARetriedWriteOnce) {
  const Session session = client_.OpenSession("s").value();
  const UploadOptions once = {.request_id = "first"};
  ASSERT_FALSE(
      session.Upload("x", numbers_, {2}, once).value().already_applied());
  ASSERT_TRUE(session.Upload("$own", numbers_, {2}).ok());
  Restart();
  EXPECT_TRUE(
      session.Upload("x", numbers_, {2}, once).value().already_applied());
  EXPECT_THAT(Elements<int32_t>(session.Download("x").value()).value(),
              ElementsAre(1, 2));
  EXPECT_EQ(ErrorReason(session.Download("$own").status()), "TENSOR_NOT_FOUND");
}

TEST_F(RestartTest, LostSessionIsNeverReplacedByAnEmptyOne) {
  const Session session = client_.OpenSession("s", {.in_memory = true}).value();
  Restart();
  EXPECT_EQ(ErrorReason(session.Info().status()), "SERVER_RESTARTED");
  const Session successor = client_.OpenSession("s").value();
  EXPECT_TRUE(successor.created());
  EXPECT_EQ(ErrorReason(session.Upload("x", numbers_, {2}).status()),
            "SERVER_RESTARTED");
  EXPECT_EQ(successor.Info().value().tensor_count(), 0);
}

TEST_F(RestartTest, UploadStartsAgainOnlyIfItsSourceCan) {
  const Session session = client_.OpenSession("s").value();
  const std::vector<int32_t> numbers = ManyNumbers();
  const auto upload = [&](bool rewinds) {
    std::string_view rest = BytesOf(numbers);
    UploadOptions options;
    if (rewinds) {
      options.rewind = [&] {
        rest = BytesOf(numbers);
        return absl::OkStatus();
      };
    }
    int chunks = 0;
    const auto source = [&](absl::Span<char> chunk) {
      if (++chunks == 3) Restart();
      rest.remove_prefix(rest.copy(chunk.data(), chunk.size()));
      return absl::OkStatus();
    };
    return session
        .UploadFrom("x", v1::DTYPE_I32, {std::ssize(numbers)}, source, options)
        .status();
  };
  EXPECT_TRUE(absl::IsUnavailable(upload(false)));
  ABSL_ASSERT_OK(upload(true));
  EXPECT_TRUE(session.Download("x").value().data() == BytesOf(numbers));
}

TEST_F(RestartTest, DownloadGoesOnWhereItWasAndNeverMixesVersions) {
  const Session session = client_.OpenSession("s").value();
  const std::vector<int32_t> numbers = ManyNumbers();
  ABSL_ASSERT_OK(session.Upload("x", numbers, {std::ssize(numbers)}));
  std::function<void()> once;
  const DownloadOptions options = {.checksum = true,
                                   .progress = [&](int64_t, int64_t) {
                                     if (once) std::exchange(once, nullptr)();
                                   }};
  std::string received;
  const auto download = [&] {
    const auto on_header = [](const v1::TensorInfo&) {
      return absl::OkStatus();
    };
    const auto on_bytes = [&](std::string_view bytes) {
      received += bytes;
      return absl::OkStatus();
    };
    return session.DownloadTo("x", on_header, on_bytes, options).status();
  };
  once = [&] { Restart(); };
  ABSL_EXPECT_OK(download());
  EXPECT_TRUE(received == BytesOf(numbers));

  const auto restart_and_change = [&] {
    Restart();
    Program change;
    change.Store("x", Write(change.Stored("x"), {At(0)},
                            Index(change.Stored("x"), {At(0)}) + 1));
    ABSL_EXPECT_OK(session.Execute(change));
  };
  once = restart_and_change;
  EXPECT_EQ(ErrorReason(download()), "SNAPSHOT_TOO_OLD");
  once = restart_and_change;
  std::vector<int32_t> whole(numbers.size());
  ABSL_EXPECT_OK(session.DownloadInto("x", whole, options));
  EXPECT_EQ(whole.front(), 2);
  EXPECT_EQ(whole.back(), numbers.back());
}

TEST_F(RestartTest, WorkOnTemporariesStartsAgainWhenTheyAreLost) {
  const Session session = client_.OpenSession("s").value();
  int runs = 0;
  ABSL_EXPECT_OK(session.WithTemporaries([&]() -> absl::Status {
    ABSL_RETURN_IF_ERROR(session.Upload("$t", numbers_, {2}).status());
    if (++runs == 1) Restart();
    return session.Download("$t").status();
  }));
  EXPECT_EQ(runs, 2);
}

}  // namespace
}  // namespace tensord::client
