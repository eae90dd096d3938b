#include "server/cluster/cluster.h"

#include <unistd.h>

#include <array>
#include <filesystem>
#include <optional>
#include <random>
#include <thread>

#include "absl/status/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/server/cluster/fake_leases.h"

namespace tensord::cluster {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using Fate = FakeLeases::Fate;
using Mode = sessions::OpenOptions::Mode;

sessions::SessionKey Shop() { return {"team", "shop"}; }

// "OK", or the reason, followed by the server that it names.
std::string Outcome(const absl::Status& status) {
  if (status.ok()) return "OK";
  if (const auto server = DetailOf(status, "server"))
    return absl::StrCat(ReasonOf(status), " ", *server);
  return ReasonOf(status);
}

// A server whose store stands for its disk: it outlives a restart.
class Node {
 public:
  Node(const std::string& name, FakeLeases& leases, const absl::Time& now)
      : leases_(leases),
        mark_(absl::StrCat(testing::TempDir(), "tensord-", getpid(), name)),
        store_(Options(name, now)) {
    StartNewPod();
    cluster_->Maintain();
  }
  ~Node() { std::filesystem::remove(mark_); }

  Cluster* operator->() { return &*cluster_; }
  sessions::SessionStore& store() { return store_; }
  const std::filesystem::path& mark() const { return mark_; }

  void Restart(bool durable = true) {
    cluster_.reset();
    for (const sessions::SessionKey& key : store_.Names()) {
      ABSL_EXPECT_OK(durable ? store_.Thaw(key) : store_.Drop(key));
    }
    cluster_
        .emplace(store_, leases_, Withholding::Mark{mark_, absl::StrCat(pod_)})
        .Resume();
  }

  void StartNewPod() {
    ++pod_;
    leases_.pods[store_.options().server_name] = Presence::kExists;
    Restart();
  }

  std::string Open(Mode mode = Mode::kEither,
                   const sessions::SessionKey& key = Shop()) {
    return Outcome(
        cluster_->Open({.name = key.name, .tenant = key.tenant, .mode = mode})
            .status());
  }

  bool Holds() { return store_.Describe(Shop()).ok(); }
  bool Serves() { return Holds() && store_.Describe(Shop())->problem.ok(); }

  absl::StatusOr<std::string> Offer() {
    return cluster_->BeginHandOver(Shop(), absl::OkStatus);
  }

  absl::Status Install(const absl::Status& frozen) {
    ABSL_RETURN_IF_ERROR(
        store_.Open({.name = "shop", .tenant = "team", .mode = Mode::kCreate})
            .status());
    return frozen.ok() ? frozen : store_.Freeze(Shop(), frozen);
  }

  std::string Take(std::string_view ticket) {
    return Outcome(cluster_->TakeOver(
        Shop(), ticket, [&](const auto& frozen) { return Install(frozen); }));
  }

  std::string Restore() {
    return Outcome(cluster_->Restore(
        Shop(), [&](const auto& frozen) { return Install(frozen); }));
  }

 private:
  static sessions::StoreOptions Options(const std::string& name,
                                        const absl::Time& now) {
    sessions::StoreOptions options;
    options.server_name = name;
    options.server_address = name + ".svc:7070";
    options.memory_limit = options.session_memory_limit = 1 << 20;
    options.clock = [&now] { return now; };
    return options;
  }

  FakeLeases& leases_;
  const std::filesystem::path mark_;
  int pod_ = 0;
  sessions::SessionStore store_;
  std::optional<Cluster> cluster_;
};

struct Nodes {
  // Lets the time pass in which every server notices what it has missed.
  void Wait() {
    now += Cluster::kHandOverTime + Cluster::kAuditPeriod;
    for (Node* node : all) (*node)->Maintain();
  }

  std::vector<NameLease> Recorded() { return leases.List({}).value(); }

  // Gives the `n`th write from now that fate. Other calls work.
  void Spoil(int n, Fate fate) {
    leases.fate = [n, fate](bool is_write) mutable {
      return is_write && --n == 0 ? fate : Fate::kWorks;
    };
  }

  FakeLeases leases;
  absl::Time now = absl::UnixEpoch();
  Node a{"a", leases, now};
  Node b{"b", leases, now};
  Node c{"c", leases, now};
  std::array<Node*, 3> all = {&a, &b, &c};
};

class ClusterTest : public testing::Test, protected Nodes {};

TEST_F(ClusterTest, APodsAddressFollowsFromItsNameUnlessItIsGone) {
  Node pod("set-0", leases, now);
  leases.pods["set-12"] = Presence::kExpected;
  leases.pods["stranger-1"] = Presence::kExists;
  EXPECT_THAT(pod->AddressOf("set-12"),
              absl_testing::IsOkAndHolds("set-12.svc:7070"));
  EXPECT_TRUE(absl::IsNotFound(pod->AddressOf("set-13").status()));
  EXPECT_EQ(Outcome(pod->AddressOf("stranger-1").status()),
            "OWNER_UNAVAILABLE");

  leases.SetFate(Fate::kRefused);
  EXPECT_THAT(pod->AddressOf("set-12"),
              absl_testing::IsOkAndHolds("set-12.svc:7070"));
  EXPECT_FALSE(pod->AddressOf("stranger-1").ok());
  EXPECT_FALSE(pod->AddressOf("set-1.example.test:1/").ok());
}

TEST_F(ClusterTest, OthersNameTheOwner) {
  EXPECT_EQ(a.Open(), "OK");
  for (const Mode mode : {Mode::kEither, Mode::kCreate, Mode::kExisting}) {
    EXPECT_EQ(b.Open(mode), "WRONG_SERVER a");
  }
  EXPECT_EQ(Outcome(b->Delete(Shop())), "WRONG_SERVER a");
  EXPECT_EQ(b.Restore(), "SESSION_EXISTS");
  EXPECT_EQ(a.Restore(), "SESSION_EXISTS");
  EXPECT_EQ(b.Open(Mode::kEither, {"other team", "shop"}), "OK");
}

TEST_F(ClusterTest, RacingOpensEndInOneSession) {
  for (int round = 0; round < 20; ++round) {
    const sessions::SessionKey key = {"team", absl::StrCat("race", round)};
    std::array<std::string, 9> outcomes;
    {
      std::array<std::jthread, 9> callers;
      for (size_t i = 0; i < outcomes.size(); ++i) {
        callers[i] = std::jthread(
            [&, i] { outcomes[i] = all[i % 3]->Open(Mode::kEither, key); });
      }
    }
    const std::string owner = leases.Read(key)->holder.server;
    for (size_t i = 0; i < outcomes.size(); ++i) {
      sessions::SessionStore& store = all[i % 3]->store();
      const bool owns = store.options().server_name == owner;
      EXPECT_EQ(outcomes[i], owns ? "OK" : "WRONG_SERVER " + owner);
      EXPECT_EQ(store.Describe(key).ok(), owns);
    }
  }
}

TEST_F(ClusterTest, LoserOfARaceNamesTheWinner) {
  bool raced = false;
  leases.fate = [&](bool is_write) {
    if (is_write && !std::exchange(raced, true)) EXPECT_EQ(b.Open(), "OK");
    return Fate::kWorks;
  };
  EXPECT_EQ(a.Open(), "WRONG_SERVER b");
}

TEST_F(ClusterTest, OpenThatCreatesNothingLeavesNoLease) {
  EXPECT_EQ(a.Open(Mode::kExisting), "SESSION_NOT_FOUND");
  EXPECT_EQ(Outcome(a->Open({.name = "x", .durable = true}).status()),
            "NOT_DURABLE");
  ABSL_EXPECT_OK(a->Open({}));
  EXPECT_THAT(Recorded(), IsEmpty());
}

TEST_F(ClusterTest, NameIsFreeOnceItsSessionEnds) {
  ASSERT_EQ(a.Open(), "OK");
  ABSL_ASSERT_OK(a->Delete(Shop()));
  EXPECT_EQ(b.Restore(), "OK");
  ABSL_ASSERT_OK(c->Open({.name = "brief",
                          .session_ttl = absl::Seconds(1),
                          .handle_ttl = absl::Seconds(1)}));
  now += absl::Seconds(3);
  c.store().Sweep();
  c->Maintain();
  EXPECT_THAT(Recorded(), SizeIs(1));
}

TEST_F(ClusterTest, ExistingSessionsWorkWhileTheApiServerIsDown) {
  ASSERT_EQ(a.Open(), "OK");
  leases.SetFate(Fate::kRefused);
  Wait();
  EXPECT_EQ(a.Open(), "OK");
  EXPECT_EQ(b.Open(), "CLUSTER_UNAVAILABLE");
  EXPECT_GT(b->errors(), 0);
  ABSL_EXPECT_OK(b->Open({}));
  ABSL_EXPECT_OK(a->Delete(Shop()));
  a->Maintain();
  leases.SetFate(Fate::kWorks);
  a->Maintain();
  EXPECT_THAT(Recorded(), IsEmpty());
}

TEST_F(ClusterTest, SilentApiServerHoldsUpOnlyTheFirstCaller) {
  int calls = 0;
  leases.fate = [&](bool) {
    return ++calls == 1 ? Fate::kTimesOut : Fate::kWorks;
  };
  for (int i = 0; i < 3; ++i) EXPECT_EQ(a.Open(), "CLUSTER_UNAVAILABLE");
  EXPECT_EQ(calls, 1);
  a->Maintain();
  EXPECT_EQ(a.Open(), "OK");
}

TEST_F(ClusterTest, ClaimWhoseOutcomeIsUnknownIsReleased) {
  for (const Fate fate : {Fate::kReplyLost, Fate::kDelayed}) {
    Spoil(1, fate);
    EXPECT_EQ(a.Open(), "CLUSTER_UNAVAILABLE");
    EXPECT_FALSE(a.Holds());
    a->Maintain();
    leases.Deliver();
    Wait();
    EXPECT_THAT(Recorded(), IsEmpty());
  }
}

TEST_F(ClusterTest, LateReleaseDoesNotFreeTheNameOfTheNextSession) {
  ASSERT_EQ(a.Open(), "OK");
  Spoil(1, Fate::kDelayed);
  ABSL_ASSERT_OK(a->Delete(Shop()));
  ASSERT_EQ(a.Open(), "OK");
  leases.Deliver();
  EXPECT_EQ(b.Open(), "WRONG_SERVER a");
}

TEST_F(ClusterTest, RestartKeepsDurableNamesAndReleasesTheOthers) {
  ASSERT_EQ(a.Open(), "OK");
  a.Restart();
  EXPECT_TRUE(a.Serves());
  a->Maintain();
  EXPECT_EQ(b.Open(), "WRONG_SERVER a");
  a.Restart(/*durable=*/false);
  a->Maintain();
  EXPECT_EQ(b.Open(), "OK");
}

TEST_F(ClusterTest, RestartInAnOutageServesOnlyAfterAShortPause) {
  ASSERT_EQ(a.Open(), "OK");
  leases.SetFate(Fate::kRefused);
  a.Restart();
  EXPECT_EQ(a.Open(Mode::kExisting), "OK");

  std::filesystem::last_write_time(
      a.mark(),
      std::filesystem::last_write_time(a.mark()) - std::chrono::hours(1));
  for (int restarts = 0; restarts < 2; ++restarts) {
    a.Restart();
    a->Maintain();
    EXPECT_EQ(a.Open(), "CLUSTER_UNAVAILABLE");
  }
  leases.SetFate(Fate::kWorks);
  EXPECT_EQ(a.Open(Mode::kExisting), "OK");
}

TEST_F(ClusterTest, ReleasedServerThatReturnsServesNoSecondCopy) {
  const sessions::SessionKey untaken = {"team", "untaken"};
  ASSERT_EQ(a.Open(), "OK");
  ASSERT_EQ(a.Open(Mode::kEither, untaken), "OK");
  leases.pods.erase("a");
  EXPECT_EQ(b->ReleaseServer("a").value(), 2);
  ASSERT_EQ(b.Open(), "OK");
  a.StartNewPod();
  EXPECT_FALSE(a.Serves());
  EXPECT_EQ(a.Open(), "WRONG_SERVER b");
  EXPECT_TRUE(a.Holds());
  a->Maintain();
  EXPECT_EQ(b.Open(Mode::kEither, untaken), "WRONG_SERVER a");

  leases.SetFate(Fate::kRefused);
  a.Restart();
  EXPECT_FALSE(a.Serves());
}

TEST_F(ClusterTest, OnlyAServerThatKubernetesCallsGoneIsReleased) {
  ASSERT_EQ(a.Open(), "OK");
  const auto release = [&] { return Outcome(b->ReleaseServer("a").status()); };
  EXPECT_EQ(Outcome(a->ReleaseServer("a").status()), "SERVER_ALIVE");
  EXPECT_EQ(release(), "SERVER_ALIVE");
  leases.pods["a"] = Presence::kExpected;
  EXPECT_EQ(release(), "SERVER_ALIVE");
  leases.pods.erase("a");
  leases.SetFate(Fate::kRefused);
  EXPECT_EQ(release(), "CLUSTER_UNAVAILABLE");
  leases.SetFate(Fate::kWorks);
  leases.pods.clear();  // The servers are not named after their Pods.
  EXPECT_EQ(release(), "SERVER_ALIVE");
  EXPECT_EQ(c.Open(), "WRONG_SERVER a");
}

TEST(ClusterReleaseTest, ServerThatStartsAtAnyStepOfItIsTheOnlyOwner) {
  for (int step = 1;; ++step) {
    SCOPED_TRACE(absl::StrCat("before call ", step));
    Nodes nodes;
    ASSERT_EQ(nodes.a.Open(), "OK");
    nodes.leases.pods.erase("a");
    int calls = 0;
    nodes.leases.fate = [&](bool) {
      if (++calls == step) {
        nodes.a.StartNewPod();
        EXPECT_EQ(nodes.a.Open(Mode::kExisting), "OK");
      }
      return Fate::kWorks;
    };
    const std::string outcome = Outcome(nodes.b->ReleaseServer("a").status());
    if (calls < step) {
      EXPECT_EQ(outcome, "OK");
      break;
    }
    EXPECT_EQ(outcome, "SERVER_ALIVE");
    EXPECT_EQ(nodes.c.Open(), "WRONG_SERVER a");
  }
}

TEST_F(ClusterTest, NewPodServesNothingUntilTheApiServerConfirmsIt) {
  ASSERT_EQ(a.Open(), "OK");
  leases.pods.erase("a");
  ABSL_ASSERT_OK(b->ReleaseServer("a"));
  ASSERT_EQ(b.Open(), "OK");
  leases.SetFate(Fate::kRefused);
  a.StartNewPod();
  EXPECT_EQ(a.Open(), "CLUSTER_UNAVAILABLE");
}

TEST_F(ClusterTest, RunningServerNoticesThatItWasReleased) {
  ASSERT_EQ(a.Open(), "OK");
  leases.pods.erase("a");
  ABSL_ASSERT_OK(b->ReleaseServer("a"));
  ASSERT_EQ(b.Open(), "OK");
  Wait();
  EXPECT_EQ(a.Open(), "WRONG_SERVER b");
}

TEST_F(ClusterTest, TenantSeesOnlyTheServersOfItsOwnSessions) {
  ASSERT_EQ(a.Open(), "OK");
  ASSERT_EQ(b.Open(Mode::kEither, {"other team", "shop"}), "OK");
  EXPECT_THAT(c->ListServers("team").value(),
              ElementsAre(ServerAddress{"a", "a.svc:7070"},
                          ServerAddress{"c", "c.svc:7070"}));
  EXPECT_THAT(c->ListServers(std::nullopt).value(), SizeIs(3));
}

TEST_F(ClusterTest, HandOverPassesTheNameOnce) {
  ASSERT_EQ(a.Open(), "OK");
  const std::string ticket = a.Offer().value();
  EXPECT_EQ(a.Open(), "SESSION_MOVING");
  EXPECT_EQ(Outcome(a.Offer().status()), "SESSION_MOVING");
  EXPECT_EQ(b.Take("guess"), "HAND_OVER_ENDED");
  EXPECT_EQ(b.Take(ticket), "OK");
  EXPECT_EQ(c.Take(ticket), "HAND_OVER_ENDED");
  EXPECT_EQ(a->Settle(Shop()).value().server, "b");
  EXPECT_FALSE(a.Holds());
  EXPECT_EQ(a.Open(), "WRONG_SERVER b");
  EXPECT_EQ(b.Open(Mode::kExisting), "OK");
}

TEST_F(ClusterTest, SettlingFencesATakeOverUnderWay) {
  ASSERT_EQ(a.Open(), "OK");
  const auto install = [&](const absl::Status& frozen) {
    EXPECT_EQ(b.Open(), "SESSION_MOVING");
    EXPECT_EQ(a->Settle(Shop()).value().server, "a");
    return b.Install(frozen);
  };
  EXPECT_EQ(Outcome(b->TakeOver(Shop(), a.Offer().value(), install)),
            "HAND_OVER_ENDED");
  EXPECT_TRUE(a.Serves());
  EXPECT_FALSE(b.Holds());
}

TEST_F(ClusterTest, HandOverIsGivenUpInTimeOrWhenItsDumpFails) {
  ASSERT_EQ(a.Open(), "OK");
  const std::string first = a.Offer().value();
  Wait();
  EXPECT_TRUE(a.Serves());
  EXPECT_EQ(b.Take(first), "HAND_OVER_ENDED");

  const std::string second = a.Offer().value();
  a->AbandonHandOver(Shop(), first);
  a->Maintain();
  EXPECT_FALSE(a.Serves());
  a->AbandonHandOver(Shop(), second);
  a->Maintain();
  EXPECT_TRUE(a.Serves());

  EXPECT_FALSE(
      a->BeginHandOver(Shop(), [] { return absl::DataLossError(""); }).ok());
  EXPECT_TRUE(a.Serves());
}

TEST_F(ClusterTest, SessionDeletedAfterAMoveDoesNotComeBackFromTheOldCopy) {
  ASSERT_EQ(a.Open(), "OK");
  ASSERT_EQ(b.Take(a.Offer().value()), "OK");
  ABSL_ASSERT_OK(b->Delete(Shop()));
  a.Restart();
  EXPECT_EQ(a.Open(Mode::kExisting), "SESSION_NOT_FOUND");
  EXPECT_THAT(Recorded(), IsEmpty());
}

TEST_F(ClusterTest, TakeOverWhoseReplyIsLostSucceeds) {
  ASSERT_EQ(a.Open(), "OK");
  const std::string ticket = a.Offer().value();
  Spoil(2, Fate::kReplyLost);
  EXPECT_EQ(b.Take(ticket), "OK");
  EXPECT_TRUE(b.Serves());
}

TEST_F(ClusterTest, LateTakeOverNeverGivesTheNameToADroppedCopy) {
  ASSERT_EQ(a.Open(), "OK");
  const std::string ticket = a.Offer().value();
  int writes = 0;
  leases.fate = [&](bool is_write) {
    if (is_write && ++writes == 3) leases.Deliver();
    return is_write && writes == 2 ? Fate::kDelayed : Fate::kWorks;
  };
  EXPECT_EQ(b.Take(ticket), "OK");
  EXPECT_TRUE(b.Serves());
}

// Moves one session about, while calls fail in every way and servers restart. A
// copy's age stands for its contents: whoever serves one is taken to write.
TEST(ClusterSimulationTest, NoScheduleOfFaultsLosesOrDoublesASession) {
  int moves = 0;
  for (int seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    Nodes nodes;
    std::mt19937 random(seed);
    ASSERT_EQ(nodes.a.Open(), "OK");
    nodes.leases.fate = [&](bool) {
      if (random() % 6 == 0) nodes.leases.Deliver();
      return random() % 6 == 0 ? static_cast<Fate>(random() % 5) : Fate::kWorks;
    };
    int latest = 0;
    std::map<Node*, int> ages = {{&nodes.a, latest}};
    std::string ticket;
    int dumped = 0;

    const auto check = [&] {
      int serving = 0;
      bool kept = false;
      for (Node* node : nodes.all) {
        kept |= node->Holds() && ages[node] == latest;
        if (!node->Serves()) continue;
        EXPECT_EQ(ages[node], latest);
        ages[node] = ++latest;
        ++serving;
      }
      EXPECT_TRUE(kept);
      EXPECT_LE(serving, 1);
      return serving;
    };
    for (int step = 0; step < 150 && !testing::Test::HasFailure(); ++step) {
      Node& node = *nodes.all[random() % 3];
      const auto install = [&](const absl::Status& frozen) {
        ages[&node] = dumped;
        if (random() % 4 == 0) nodes.Wait();
        return node.Install(frozen);
      };
      const unsigned action = random() % 10;
      if (action < 2) {
        if (const auto offer = node.Offer(); offer.ok()) {
          ticket = *offer;
          dumped = ages[&node];
        }
      } else if (action < 5) {
        if (node->TakeOver(Shop(), ticket, install).ok()) ++moves;
      } else if (action == 5) {
        node->Settle(Shop()).IgnoreError();
      } else if (action == 6) {
        node.Restart();
      } else if (action == 7) {
        node.Open();
      } else {
        nodes.now += absl::Seconds(random() % 20);
        node->Maintain();
      }
      check();
    }

    nodes.leases.SetFate(Fate::kWorks);
    nodes.leases.Deliver();
    nodes.Wait();
    EXPECT_EQ(check(), 1);
    EXPECT_EQ(nodes.a.Holds() + nodes.b.Holds() + nodes.c.Holds(), 1);
    EXPECT_THAT(nodes.Recorded().at(0).spares, IsEmpty());
  }
  EXPECT_GT(moves, 40);
}

}  // namespace
}  // namespace tensord::cluster
