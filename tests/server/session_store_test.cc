#include "absl/strings/str_format.h"
#include "tests/server/session_store_fixture.h"

namespace tensord::sessions {
namespace {

using Mode = OpenOptions::Mode;
using StoreTest = StoreFixture;
using ::testing::ElementsAre;
using ::testing::Field;

template <typename Item>
std::vector<std::string> NamesOf(const Page<Item>& page) {
  std::vector<std::string> names;
  names.reserve(page.items.size());
  for (const Item& item : page.items) names.push_back(item.name);
  return names;
}

TEST_F(StoreTest, ModesDecideWhetherASessionMustExist) {
  EXPECT_THAT(store_->Open({.name = "a", .mode = Mode::kExisting}),
              FailsWith("SESSION_NOT_FOUND"));
  EXPECT_TRUE(store_->Open({.name = "a", .mode = Mode::kCreate})->created);
  EXPECT_THAT(store_->Open({.name = "a", .mode = Mode::kCreate}),
              FailsWith("SESSION_EXISTS"));
  EXPECT_FALSE(store_->Open({.name = "a"})->created);
  EXPECT_EQ(store_->Open({.name = "a", .mode = Mode::kExisting})
                ->session.handle_count,
            3);
  EXPECT_THAT(store_->Open({.mode = Mode::kExisting}),
              FailsWith("INVALID_ARGUMENT"));
}

TEST_F(StoreTest, DeletingASessionEndsItsHandlesAndItsId) {
  const SessionStore::Opened first = store_->Open({.name = "a"}).value();
  Put(store_->Acquire(first.handle)->handle(), "x", {1});
  ASSERT_TRUE(store_->Delete({.name = "a"}).ok());
  EXPECT_EQ(store_->used_bytes(), 0);
  EXPECT_THAT(store_->Acquire(first.handle), FailsWith("HANDLE_EXPIRED"));
  EXPECT_THAT(store_->Delete({.name = "a"}), FailsWith("SESSION_NOT_FOUND"));
  EXPECT_NE(store_->Open({.name = "a"})->session.id, first.session.id);
}

TEST_F(StoreTest, TellsMalformedFromRestartedFromMisrouted) {
  const std::string handle = Open();
  EXPECT_THAT(store_->Acquire(""), FailsWith("INVALID_HANDLE"));
  EXPECT_THAT(store_->Acquire("a.b.c"), FailsWith("INVALID_HANDLE"));
  Restart();
  EXPECT_THAT(store_->Acquire(handle), FailsWith("SERVER_RESTARTED"));
  options_.server_name = "pod-1.example";
  Restart();
  EXPECT_THAT(store_->Acquire(handle), FailsWith("WRONG_SERVER"));
  EXPECT_TRUE(store_->Acquire(Open()).ok());
}

TEST_F(StoreTest, EachCallRenewsTheLease) {
  const std::string handle = Open();
  for (int i = 0; i < 3; ++i) {
    Advance(absl::Seconds(59));
    store_->Sweep();
    EXPECT_TRUE(store_->Acquire(handle).ok());
  }
  Advance(absl::Seconds(60));
  EXPECT_THAT(store_->Acquire(handle), FailsWith("HANDLE_EXPIRED"));
}

TEST_F(StoreTest, ACallInProgressHoldsTheLeaseOpen) {
  const std::string handle = Open();
  {
    const SessionStore::HandleRef call = store_->Acquire(handle).value();
    Advance(absl::Hours(1));
    store_->Sweep();
  }
  Advance(absl::Seconds(59));
  EXPECT_TRUE(store_->Acquire(handle).ok());
}

TEST_F(StoreTest, ALeaseIsNoLongerThanTheServers) {
  EXPECT_EQ(store_->Open({.handle_ttl = absl::Hours(1)})->handle_ttl,
            absl::Seconds(60));
  EXPECT_EQ(store_->Open({.handle_ttl = absl::Seconds(2)})->handle_ttl,
            absl::Seconds(2));
}

TEST_F(StoreTest, ExpiryFreesWhatIsPrivateAndKeepsWhatIsShared) {
  Put(Acquire().handle(), "kept", {1});
  const int64_t shared_bytes = store_->used_bytes();
  Put(Acquire().handle(), "$temporary", {2});
  Put(Acquire({}).handle(), "in a private session", {3});
  Advance(absl::Seconds(60));
  store_->Sweep();
  EXPECT_EQ(store_->used_bytes(), shared_bytes);
  EXPECT_THAT(Get(Acquire().handle(), "kept"), ElementsAre(1));
}

TEST_F(StoreTest, ASessionsTimeToLiveStartsWhenItsLastHandleGoes) {
  {
    const SessionStore::HandleRef ref =
        Acquire({.name = "a", .session_ttl = absl::Seconds(10)});
    Put(ref.handle(), "x", {1});
    Advance(absl::Hours(1));
    store_->Sweep();
    store_->Close(ref);
  }
  Advance(absl::Seconds(9));
  store_->Sweep();
  EXPECT_THAT(NamesOf(store_->List({.size = 10})), ElementsAre("a"));
  Advance(absl::Seconds(1));
  EXPECT_TRUE(store_->List({.size = 10}).items.empty());
  store_->Sweep();
  EXPECT_EQ(store_->used_bytes(), 0);
}

TEST_F(StoreTest, DollarNamesBelongToOneHandle) {
  const SessionStore::HandleRef mine = Acquire();
  const SessionStore::HandleRef yours = Acquire();
  Put(mine.handle(), "$t", {1});
  EXPECT_THAT(yours.handle().Describe("$t"), FailsWith("TENSOR_NOT_FOUND"));
  Put(yours.handle(), "$t", {2});
  EXPECT_THAT(Get(mine.handle(), "$t"), ElementsAre(1));
  EXPECT_TRUE(mine.handle().List({.size = 10}).items.empty());
  EXPECT_THAT(NamesOf(mine.handle().List({.prefix = "$", .size = 10})),
              ElementsAre("$t"));
  EXPECT_EQ(store_->Describe(mine).tensor_count, 0);
}

TEST_F(StoreTest, PagesFollowEachOtherWithinAPrefix) {
  const SessionStore::HandleRef ref = Acquire();
  Handle& handle = ref.handle();
  for (const char* name : {"b2", "a", "b", "c", "b1"}) Put(handle, name, {0});
  const auto unfinished = Begun(handle, {.stores = {"b0"}});

  const auto first = handle.List({.prefix = "b", .size = 2});
  EXPECT_THAT(NamesOf(first), ElementsAre("b", "b1"));
  EXPECT_TRUE(first.more);
  const auto last = handle.List({.prefix = "b", .after = "b", .size = 2});
  EXPECT_THAT(NamesOf(last), ElementsAre("b1", "b2"));
  EXPECT_FALSE(last.more);
}

TEST_F(StoreTest, BoundsSessionsAndHandles) {
  options_.max_sessions = 2;
  options_.max_handles = 3;
  Restart();
  Open({.name = "a"});
  const SessionStore::HandleRef second = Acquire({});
  EXPECT_THAT(store_->Open({.name = "c"}), FailsWith("LIMIT_EXCEEDED"));
  Open({.name = "a"});
  EXPECT_THAT(store_->Open({.name = "a"}), FailsWith("LIMIT_EXCEEDED"));
  store_->Close(second);
  EXPECT_TRUE(store_->Open({.name = "c"}).ok());
}

TEST_F(StoreTest, BoundsNamesThatTakeNoMemoryOfTheirOwn) {
  options_.min_bookkeeping_limit = 0;
  Restart();
  const SessionStore::HandleRef ref = Acquire();
  Handle& handle = ref.handle();
  const Tensor shared = Vector(handle, {1});
  const auto alias = [&](int number) {
    const std::string name = absl::StrFormat("%04d", number);
    return Commit(handle, *Begun(handle, {.stores = {name}}), shared);
  };
  int count = 0;
  while (count < 1000 && alias(count).ok()) ++count;
  EXPECT_THAT(alias(count), FailsWith("MEMORY_LIMIT"));
  EXPECT_TRUE(alias(0).ok());
  EXPECT_TRUE(Commit(handle, *Begun(handle, {.deletes = {"0000"}})).ok());
  EXPECT_TRUE(alias(count).ok());
}

class WaitTest : public StoreFixture {
 protected:
  Handle::WaitId Wait(Handle& handle, uint64_t newer_than) {
    return handle.Wait("x", newer_than,
                       [this](absl::StatusOr<TensorInfo> info) {
                         answers_.push_back(std::move(info));
                       });
  }

  std::vector<absl::StatusOr<TensorInfo>> answers_;
};

TEST_F(WaitTest, EndsAtTheFirstNewerVersion) {
  const SessionStore::HandleRef reader = Acquire();
  const SessionStore::HandleRef writer = Acquire();
  Wait(reader.handle(), 0);
  Wait(reader.handle(), 2);
  Put(writer.handle(), "y", {0});
  EXPECT_TRUE(answers_.empty());
  Put(writer.handle(), "x", {0});
  ASSERT_EQ(answers_.size(), 1);
  Put(writer.handle(), "x", {0});
  Wait(reader.handle(), 1);
  ASSERT_EQ(answers_.size(), 3);
  EXPECT_THAT(answers_[0].value(), Field(&TensorInfo::version, 2));
  EXPECT_THAT(answers_[1].value(), Field(&TensorInfo::version, 3));
  EXPECT_THAT(answers_[2].value(), Field(&TensorInfo::version, 3));
}

TEST_F(WaitTest, IsAnsweredOnceHoweverItEnds) {
  const SessionStore::HandleRef cancelled = Acquire();
  const Handle::WaitId id = Wait(cancelled.handle(), 0);
  cancelled.handle().EndWait(id, Error(Reason::kCancelled, "first"));
  cancelled.handle().EndWait(id, Error(Reason::kCancelled, "second"));
  const SessionStore::HandleRef closed = Acquire();
  Wait(closed.handle(), 0);
  store_->Close(closed);
  Wait(cancelled.handle(), 0);
  store_->RefuseWaits(Error(Reason::kDraining, "draining"));
  Wait(cancelled.handle(), 0);
  Put(Acquire().handle(), "x", {0});
  EXPECT_THAT(answers_,
              ElementsAre(FailsWith("CANCELLED"), FailsWith("HANDLE_EXPIRED"),
                          FailsWith("DRAINING"), FailsWith("DRAINING")));
}

}  // namespace
}  // namespace tensord::sessions
