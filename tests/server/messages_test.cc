#include "server/rpc/messages.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "core/runtime/error.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tensord {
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

}  // namespace
}  // namespace tensord
