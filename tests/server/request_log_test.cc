// The budgets of request ids and of their replies.

#include <string>

#include "absl/strings/str_cat.h"
#include "tests/server/session_store_fixture.h"

namespace tensord::sessions {
namespace {

using ::testing::IsEmpty;

// A session has room for some 1,000 ids, and the server for 2 MiB of replies.
class RequestLogTest : public StoreFixture {
 protected:
  RequestLogTest() {
    options_.min_bookkeeping_limit = 0;
    Restart();
  }

  absl::Status Write(Handle& handle, const std::string& id) {
    const auto transaction = Begun(handle, {.stores = {"x"}, .request_id = id});
    transaction->KeepReply([&](const Receipt&) { return reply_; });
    return Commit(handle, *transaction, Vector(handle, {1})).status();
  }

  static Receipt Retry(Handle& handle, const std::string& id) {
    Transaction retry(handle, {.request_id = id});
    EXPECT_EQ(retry.Begin().value(), Transaction::Start::kAlreadyApplied);
    return retry.receipt();
  }

  const std::string reply_ = std::string(persistence::kMaxKeptReplyBytes, 'r');
};

TEST_F(RequestLogTest, OnlyAWriterThatForgetsItsIdsCanGoOnForEver) {
  const SessionStore::HandleRef hoarder = Acquire({.name = "hoarder"});
  absl::Status status;
  for (int i = 0; i < 2000 && status.ok(); ++i) {
    status = Write(hoarder.handle(), absl::StrCat(i));
  }
  EXPECT_THAT(status, FailsWith("MEMORY_LIMIT"));

  const SessionStore::HandleRef tidy = Acquire({.name = "tidy"});
  ASSERT_TRUE(Write(tidy.handle(), "0").ok());
  const int64_t bytes = store_->Counts().bookkeeping_bytes;
  for (int i = 1; i <= 5000; ++i) {
    const std::string last = absl::StrCat(i - 1);
    tidy.handle().ForgetRequests({last}, /*may_write=*/true);
    ASSERT_TRUE(Write(tidy.handle(), absl::StrCat(i)).ok()) << i;
  }
  EXPECT_EQ(store_->Counts().bookkeeping_bytes, bytes + 3);  // The longer id.
}

TEST_F(RequestLogTest, OldRepliesMakeRoomAndLeaveSomeForOtherSessions) {
  for (const char* name : {"a", "b", "c"}) {
    const SessionStore::HandleRef ref = Acquire({.name = name});
    for (int i = 0; i < 300; ++i) {
      ASSERT_TRUE(Write(ref.handle(), absl::StrCat(i)).ok());
    }
    EXPECT_THAT(Retry(ref.handle(), "0").earlier_reply, IsEmpty());
    EXPECT_EQ(Retry(ref.handle(), "299").earlier_reply, reply_);
  }
  EXPECT_GT(store_->Counts().bookkeeping_bytes, 1 << 20);
  Advance(2 * kRequestIdTtl);
  store_->Sweep();
  EXPECT_EQ(store_->Counts().bookkeeping_bytes,
            3 * persistence::CostOfName("x"));
}

}  // namespace
}  // namespace tensord::sessions
