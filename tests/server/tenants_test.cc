// What keeps tenants apart, and what a cluster asks of the store.

#include "tests/server/session_store_fixture.h"

namespace tensord::sessions {
namespace {

using TenantsTest = StoreFixture;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

std::vector<std::string> KeysOf(const Page<SessionInfo>& page) {
  std::vector<std::string> keys;
  keys.reserve(page.items.size());
  for (const SessionInfo& info : page.items) {
    keys.push_back(absl::StrCat(info.tenant, "/", info.name));
  }
  return keys;
}

TEST_F(TenantsTest, OneNameIsADifferentSessionForEachTenant) {
  const std::string id = store_->Open({.name = "a", .tenant = "x"})->session.id;
  EXPECT_THAT(store_->Delete({"y", "a"}), FailsWith("SESSION_NOT_FOUND"));
  EXPECT_THAT(KeysOf(store_->List({.size = 10}, "y")), IsEmpty());
  const SessionStore::Opened other =
      store_->Open({.name = "a", .tenant = "y"}).value();
  EXPECT_TRUE(other.created);
  EXPECT_TRUE(store_->Delete({"y", "a"}).ok());
  EXPECT_EQ(store_->Describe({"x", "a"})->id, id);
}

TEST_F(TenantsTest, AnotherTenantsHandleIsLikeOneThatHasExpired) {
  const std::string expired = Open({.tenant = "y"});
  Advance(absl::Seconds(60));
  const std::string real = Open({.name = "a", .tenant = "x"});
  ASSERT_TRUE(store_->Freeze({"x", "a"}, Error(Reason::kSessionMoving)).ok());
  Advance(absl::Seconds(59));
  EXPECT_EQ(store_->Acquire(real, "y").status(),
            store_->Acquire(expired, "y").status());
  Advance(absl::Seconds(1));
  EXPECT_THAT(store_->Acquire(real, "x"), FailsWith("HANDLE_EXPIRED"))
      << "the attempt renewed nothing";
}

TEST_F(TenantsTest, PagesOfAllTenantsFollowEachOther) {
  for (const char* tenant : {"y", "x", "z"}) {
    for (const char* name : {"b1", "a", "b2"}) {
      Open({.name = name, .tenant = tenant});
    }
  }
  const auto first = store_->ListAll({.prefix = "b", .size = 2});
  EXPECT_THAT(KeysOf(first), ElementsAre("x/b1", "x/b2"));
  EXPECT_TRUE(first.more);
  const auto last =
      store_->ListAll({.prefix = "b", .after = "b1", .size = 3}, "y");
  EXPECT_THAT(KeysOf(last), ElementsAre("y/b2", "z/b1", "z/b2"));
  EXPECT_FALSE(last.more);
}

TEST_F(TenantsTest, AQuotaSpansSessionsAndChangesWhileTheyAreOpen) {
  const auto memory = [&](const char* tenant) {
    const auto ref = store_->Acquire(Open({.tenant = tenant}), tenant);
    return ref->handle().session().options().memory;
  };
  store_->SetQuotas({{"x", 1000}});
  store_->Sweep();
  const auto first = memory("x");
  const auto second = memory("x");
  ASSERT_TRUE(first->Charge(600).ok());
  EXPECT_THAT(second->Charge(600), FailsWith("MEMORY_LIMIT"));
  EXPECT_TRUE(memory("y")->Charge(2000).ok());
  EXPECT_EQ(store_->used_bytes("x"), 600);
  EXPECT_EQ(store_->Limits("x").at("tenant_memory_limit"), 1000);

  store_->SetQuotas({{"y", 10}});
  EXPECT_TRUE(second->Charge(600).ok());
  EXPECT_THAT(memory("y")->Charge(1), FailsWith("MEMORY_LIMIT"));
  EXPECT_FALSE(store_->Limits("x").contains("tenant_memory_limit"));
}

TEST_F(TenantsTest, OneTenantCannotTakeEverySessionOrHandle) {
  options_.max_sessions = 2;
  options_.max_handles = 4;
  Restart();
  Open({.name = "a", .tenant = "x"});
  EXPECT_THAT(store_->Open({.tenant = "x"}), FailsWith("LIMIT_EXCEEDED"));
  Open({.name = "a", .tenant = "x"});
  EXPECT_THAT(store_->Open({.name = "a", .tenant = "x"}),
              FailsWith("LIMIT_EXCEEDED"));
  Open({.tenant = "y"});
  EXPECT_EQ(store_->Counts().sessions, 2);
  EXPECT_EQ(store_->Counts().handles, 3);
}

TEST_F(TenantsTest, BoundsTheTensorsOfASession) {
  options_.session_max_tensors = 2;
  Restart();
  const SessionStore::HandleRef ref = Acquire();
  Handle& handle = ref.handle();
  for (const char* name : {"a", "b", "a", "$a", "$b"}) Put(handle, name, {1});
  const Tensor one = Vector(handle, {1});
  for (const char* name : {"c", "$c"}) {
    EXPECT_THAT(Commit(handle, *Begun(handle, {.stores = {name}}), one),
                FailsWith("LIMIT_EXCEEDED"));
  }
  EXPECT_TRUE(
      Commit(handle, *Begun(handle, {.stores = {"c"}, .deletes = {"a"}}), one)
          .ok());
}

using FreezingTest = StoreFixture;

TEST_F(FreezingTest, NothingUsesOrEndsAFrozenSessionUntilItThaws) {
  const SessionKey key = {.name = "shop"};
  const std::string text =
      Open({.name = "shop", .session_ttl = absl::Seconds(1)});
  const auto moving = FailsWith("SESSION_MOVING");
  {
    const SessionStore::HandleRef ref = store_->Acquire(text).value();
    Handle& handle = ref.handle();
    const auto writer = Begun(handle, {.stores = {"x"}});
    std::vector<absl::Status> waits;
    const auto note = [&](const auto& info) { waits.push_back(info.status()); };
    handle.Wait("x", 0, note);
    ASSERT_TRUE(store_->Freeze(key, Error(Reason::kSessionMoving)).ok());
    handle.Wait("x", 0, note);
    EXPECT_THAT(waits, ElementsAre(moving, moving));
    EXPECT_THAT(Commit(handle, *writer, Vector(handle, {1})), moving);
  }
  EXPECT_THAT(store_->Acquire(text), moving);
  EXPECT_THAT(store_->Open({.name = "shop"}), moving);
  EXPECT_THAT(store_->Delete(key), moving);
  EXPECT_THAT(Capture(key), moving);
  EXPECT_TRUE(Capture(key, /*even_if_frozen=*/true).ok());
  Advance(absl::Hours(1));
  store_->Sweep();
  ASSERT_TRUE(store_->Thaw(key).ok());
  EXPECT_EQ(Put(Acquire({.name = "shop", .mode = OpenOptions::Mode::kExisting})
                    .handle(),
                "x", {1}),
            1);
}

TEST_F(FreezingTest, DeletionAndExpiryAreAnnouncedButADropIsNot) {
  std::vector<std::string> ended;
  store_->OnSessionEnd([&](const auto& info) { ended.push_back(info.name); });
  for (const char* name : {"", "deleted", "dropped", "expired"}) {
    Open({.name = name, .session_ttl = absl::Seconds(1)});
  }
  ASSERT_TRUE(store_->Delete({.name = "deleted"}).ok());
  ASSERT_TRUE(
      store_->Freeze({.name = "dropped"}, Error(Reason::kSessionMoving)).ok());
  ASSERT_TRUE(store_->Drop({.name = "dropped"}).ok());
  Advance(absl::Hours(1));
  store_->Sweep();
  EXPECT_THAT(ended, ElementsAre("deleted", "expired"));
  EXPECT_EQ(store_->Counts().sessions, 0);
}

TEST_F(FreezingTest, AHandleNamesItsServer) {
  options_.server_address = "pod-0.cluster:7070";
  Restart();
  const std::string handle = Open();
  options_.server_name = "pod-1";
  Restart();
  EXPECT_EQ(ServerOf(handle), "pod-0");
  EXPECT_THAT(DetailsOf(store_->Acquire(handle).status()),
              testing::ElementsAre(testing::Pair("server", "pod-0")));
}

}  // namespace
}  // namespace tensord::sessions
