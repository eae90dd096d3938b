#include "server/grpc/messages.h"

#include <malloc.h>

#include <string>
#include <vector>

#include "gtest/gtest.h"

namespace tensord::rpc {
namespace {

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
