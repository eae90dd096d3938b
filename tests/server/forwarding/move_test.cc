// The C++ client, which tensorctl also uses, moves a session between real
// servers.

#include <atomic>
#include <thread>

#include "absl/status/status_matchers.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tensord/client/client.h"
#include "tests/server/forwarding/pod.h"

namespace tensord::rpc {
namespace {

int64_t Count(const client::Session& session, std::string_view id = "") {
  v1::ExecuteRequest request;
  request.mutable_program()->set_source("n += 1; n");
  request.set_request_id(id);
  const v1::ExecuteResponse response = session.Execute(request).value();
  return client::Elements<int64_t>(response.results(0).tensor())->at(0);
}

TEST(MoveTest, AWriterCountsOnThroughMovesAndKeptRepliesGoAlong) {
  cluster::FakeLeases leases;
  for (const char* name : {"entry", "a", "b"}) {
    leases.pods[name] = cluster::Presence::kExists;
  }
  const Pod entry("entry", leases), a("a", leases), b("b", leases);
  const client::Client client(
      entry.address().Text(),
      {.peers = std::vector<std::string>{"127.0.0.1:*"}});
  const client::Client at_a = client.At(a.address().Text()).value();
  const client::Session session = at_a.OpenSession("s").value();
  ABSL_ASSERT_OK(session.Eval("n = 0"));
  ASSERT_EQ(Count(session, "first"), 1);
  ABSL_ASSERT_OK(client.At(b.address().Text()).value().OpenSession("other"));

  std::atomic<int64_t> count = 1;
  std::atomic<bool> done = false;
  std::thread writer([&] {
    const client::Session own = client.OpenSession("s").value();
    for (; !done; ++count) EXPECT_EQ(Count(own), count + 1);
  });
  for (const char* server : {"b", "entry", "b"}) {
    for (const int64_t before = count; count < before + 100;) {
      absl::SleepFor(absl::Milliseconds(1));
    }
    const auto moved = client.MoveSession("s", client.At(server).value());
    EXPECT_EQ(moved.value().server(), server);
  }
  done = true;
  writer.join();
  EXPECT_EQ(Count(session, "first"), 1);
  EXPECT_EQ(Count(session), count + 1);
}

TEST(MoveTest, ATableIsStillOneOnItsNewServer) {
  cluster::FakeLeases leases;
  leases.pods["a"] = leases.pods["b"] = cluster::Presence::kExists;
  const Pod a("a", leases), b("b", leases);
  const client::Client client(
      a.address().Text(), {.peers = std::vector<std::string>{"127.0.0.1:*"}});
  const client::Session session = client.OpenSession("s").value();
  ABSL_ASSERT_OK(
      session.Eval("upsert('t', ['a key of some length', 'b'], n=[1, 2])"));
  const client::Client at_b = client.At(b.address().Text()).value();
  EXPECT_EQ(client.MoveSession("s", at_b).value().server(), "b");

  v1::ExecuteRequest request;
  request.mutable_program()->set_source(
      "get_rows('t', ['b', 'a key of some length'], columns=['n']).n");
  const v1::ExecuteResponse response = session.Execute(request).value();
  EXPECT_THAT(client::Elements<int64_t>(response.results(0).tensor()).value(),
              testing::ElementsAre(2, 1));
}

}  // namespace
}  // namespace tensord::rpc
