#include "server/grpc/messages.h"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "core/runtime/error.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tensord::rpc {
namespace {

using ::testing::Key;
using ::testing::UnorderedElementsAre;

TEST(MessagesTest, ALimitMetInAStoredProgramKeepsItsDetailsInAnyOrder) {
  std::array<std::string_view, 5> keys = {"limit", "program", "program_step",
                                          "step", "value"};
  do {
    absl::Status status = Error(Reason::kLimitExceeded, "too deep");
    for (const std::string_view key : keys) {
      status = WithDetail(status, key, "1");
    }
    v1::Error error;
    WriteError(status, error);
    ASSERT_THAT(error.metadata(),
                UnorderedElementsAre(Key("limit"), Key("value"), Key("step"),
                                     Key("program")));
  } while (std::ranges::next_permutation(keys).found);
}

TEST(MessagesResidentMemoryTest, ASerialisedChunkTakesNoMemoryOfItsOwn) {
  const auto allocated = [] {
    return mallinfo2().uordblks + mallinfo2().hblkhd;
  };
  const std::string data(1 << 20, 'x');
  v1::DownloadResponse chunk;
  chunk.mutable_header()->set_name(std::string(600, 'n'));
  chunk.set_data(absl::MakeCordFromExternal(data, [] {}));
  chunk.set_crc32c(7);
  std::vector<grpc::ByteBuffer> sent = {Serialize(chunk)};

  const size_t before = allocated();
  for (int i = 0; i < 100; ++i) sent.push_back(Serialize(chunk));
  EXPECT_LT(allocated(), before + data.size());

  v1::DownloadResponse received;
  ASSERT_EQ(Parse(sent.back(), received), absl::OkStatus());
  EXPECT_TRUE(received.SerializeAsString() == chunk.SerializeAsString());
}

}  // namespace
}  // namespace tensord::rpc
