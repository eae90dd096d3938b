// How the client reaches the servers of a cluster, against mocks of them.

#include <map>

#include "absl/status/status_matchers.h"
#include "absl/strings/str_cat.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock.h"
#include "gmock/gmock.h"
#include "grpcpp/server_builder.h"
#include "gtest/gtest.h"
#include "tensord/client/client.h"
#include "tensord/internal/v1/status.pb.h"
#include "tensord/v1/service.grpc.pb.h"

namespace tensord::client {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;
using Context = grpc::ServerContext;
using Peers = std::vector<std::string>;

grpc::Status Refusal(grpc::StatusCode code, std::string_view reason) {
  ::tensord::internal::v1::ErrorInfo info;
  info.set_reason(reason);
  ::tensord::internal::v1::RpcStatus rich;
  rich.add_details()->set_type_url(internal::kErrorInfoUrl);
  rich.mutable_details(0)->set_value(info.SerializeAsString());
  return {code, std::string(reason), rich.SerializeAsString()};
}

// What all of the servers know.
struct World {
  absl::Mutex mutex;
  std::string owner = "b";  // Of the one session.
  std::string down;         // A server that the others cannot reach.
  std::string stranger;     // One that knows nothing of the others.
  bool restores_fail = false;
  std::map<std::string, std::string> addresses;

  // "SERVER METHOD" for each call, by the server that was dialled. " for NAME"
  // follows if the header named one.
  std::vector<std::string> calls;
  std::string last_handle;
  std::string restored;
};

// Answers as the server that it would forward a call to.
class MockServer final : public v1::TensorService::Service {
 public:
  MockServer(World& world, std::string name)
      : world_(world), name_(std::move(name)) {
    grpc::ServerBuilder builder;
    int port = 0;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(),
                             &port);
    server_ = builder.RegisterService(this).BuildAndStart();
    world.addresses[name_] = absl::StrCat("127.0.0.1:", port);
  }

  void Stop() { server_->Shutdown(); }

  grpc::Status GetServerInfo(Context* context, const v1::GetServerInfoRequest*,
                             v1::GetServerInfoResponse* response) override {
    const absl::MutexLock lock(world_.mutex);
    response->set_server(Enter(*context, "info"));
    return response->server() == world_.down ? OwnerUnavailable()
                                             : grpc::Status::OK;
  }

  // A handle is its server's name and a number.
  grpc::Status OpenSession(Context* context, const v1::OpenSessionRequest*,
                           v1::OpenSessionResponse* response) override {
    const absl::MutexLock lock(world_.mutex);
    Enter(*context, "open");
    response->set_handle(absl::StrCat(world_.owner, ++handles_));
    response->mutable_session()->set_server(world_.owner);
    response->mutable_session()->set_address(world_.addresses[world_.owner]);
    response->mutable_handle_ttl()->set_seconds(3600);
    return grpc::Status::OK;
  }

  grpc::Status GetSession(Context*, const v1::GetSessionRequest*,
                          v1::GetSessionResponse*) override {
    const absl::MutexLock lock(world_.mutex);
    if (name_ != world_.stranger) return grpc::Status::OK;
    world_.calls.push_back(name_ + " refused");
    return Refusal(grpc::UNAUTHENTICATED, "UNAUTHENTICATED");
  }

  grpc::Status Execute(Context* context, const v1::ExecuteRequest* request,
                       v1::ExecuteResponse*) override {
    const absl::MutexLock lock(world_.mutex);
    Enter(*context, "execute");
    world_.last_handle = request->handle();
    if (request->handle().substr(0, 1) != world_.down) return grpc::Status::OK;
    world_.down.clear();
    return OwnerUnavailable();
  }

  grpc::Status DumpSession(
      Context*, const v1::DumpSessionRequest*,
      grpc::ServerWriter<v1::DumpSessionResponse>* writer) override {
    v1::DumpSessionResponse message;
    message.mutable_session()->set_server("b");
    message.set_ticket("ticket:");
    message.set_data("all ");
    writer->Write(message);
    message.Clear();
    message.set_data("bytes");
    writer->Write(message);
    return grpc::Status::OK;
  }

  grpc::Status RestoreSession(
      Context* context, grpc::ServerReader<v1::RestoreSessionRequest>* reader,
      v1::RestoreSessionResponse* response) override {
    std::string received;
    for (v1::RestoreSessionRequest request; reader->Read(&request);) {
      received += request.header().ticket() + std::string(request.data());
    }
    const absl::MutexLock lock(world_.mutex);
    if (world_.restores_fail)
      return Refusal(grpc::RESOURCE_EXHAUSTED, "MEMORY_LIMIT");
    world_.restored = received;
    world_.owner = Enter(*context, "restore");
    response->mutable_session()->set_server(world_.owner);
    return grpc::Status::OK;
  }

  grpc::Status SettleSession(Context* context, const v1::SettleSessionRequest*,
                             v1::SettleSessionResponse* response) override {
    const absl::MutexLock lock(world_.mutex);
    Enter(*context, "settle");
    response->mutable_owner()->set_server(world_.owner);
    return grpc::Status::OK;
  }

 private:
  static grpc::Status OwnerUnavailable() {
    return Refusal(grpc::UNAVAILABLE, "OWNER_UNAVAILABLE");
  }

  // Returns the name of the server that the call asks for.
  std::string Enter(const Context& context, std::string_view method) {
    world_.calls.push_back(absl::StrCat(name_, " ", method));
    const auto header = context.client_metadata().find("tensord-server");
    if (header == context.client_metadata().end()) return name_;
    std::string named(header->second.data(), header->second.size());
    world_.calls.back() += " for " + named;
    return named;
  }

  World& world_;
  const std::string name_;
  int handles_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

class ClusterTest : public testing::Test {
 protected:
  // The calls since it was last asked.
  std::vector<std::string> Calls() {
    const absl::MutexLock lock(world_.mutex);
    return std::exchange(world_.calls, {});
  }

  // Runs programs until the servers have had `call`, and returns all they had.
  std::vector<std::string> ExecuteUntil(const Session& session,
                                        std::string_view call) {
    std::vector<std::string> calls;
    for (int i = 0; i < 10'000 && std::ranges::count(calls, call) == 0; ++i) {
      absl::SleepFor(absl::Milliseconds(2));
      ABSL_EXPECT_OK(session.Execute(Program()));
      std::ranges::move(Calls(), std::back_inserter(calls));
    }
    return calls;
  }

  World world_;
  MockServer a_{world_, "a"};
  MockServer b_{world_, "b"};
  MockServer c_{world_, "c"};
  const Client client_{world_.addresses["a"], {.peers = Peers()}};
  const Client trusting_{
      world_.addresses["a"],
      {.peers = Peers{"127.0.0.1:*"}, .retry_window = absl::ZeroDuration()}};
};

TEST_F(ClusterTest, TrustedOwnerIsDialledUntilThatWayFails) {
  const Session session = trusting_.OpenSession("s").value();
  EXPECT_THAT(ExecuteUntil(session, "b execute"), Contains("b execute"));
  b_.Stop();
  ABSL_EXPECT_OK(session.Execute(Program()));
  EXPECT_THAT(Calls(), ElementsAre("a execute"));
}

TEST_F(ClusterTest, OwnerThatIsNotTrustedIsNeverDialled) {
  const Session session = client_.OpenSession("s").value();
  // A later session has had the time to find the owner.
  ExecuteUntil(trusting_.OpenSession("s").value(), "b execute");
  ABSL_EXPECT_OK(session.Execute(Program()));
  EXPECT_THAT(Calls(), ElementsAre("a execute"));
}

TEST_F(ClusterTest, AddressThatLeadsToAStrangerGetsNoWork) {
  world_.stranger = "b";
  const Session session = trusting_.OpenSession("s").value();
  EXPECT_THAT(ExecuteUntil(session, "b refused"), Contains("b refused"));
  ABSL_EXPECT_OK(session.Execute(Program()));
  EXPECT_THAT(Calls(), testing::Not(Contains("b execute")));
}

TEST_F(ClusterTest, OwnerThatCannotBeReachedCostsNoCall) {
  b_.Stop();
  const Session session = trusting_.OpenSession("s").value();
  ABSL_EXPECT_OK(session.Execute(Program()));
  EXPECT_THAT(Calls(), Each(StartsWith("a ")));
}

TEST_F(ClusterTest, HandleOutlastsItsServersAbsenceUnlessTheSessionHasLeft) {
  const Session session = client_.OpenSession("s").value();
  world_.down = "b";
  ABSL_EXPECT_OK(session.Execute(Program()));
  EXPECT_EQ(world_.last_handle, "b1");
  world_.down = "b";
  world_.owner = "c";
  ABSL_EXPECT_OK(session.Execute(Program()));
  EXPECT_EQ(world_.last_handle, "c3");
}

TEST_F(ClusterTest, MoveRelaysTheDumpAndSettlesAtTheOldOwner) {
  EXPECT_EQ(client_.MoveSession("s", client_.At("c").value()).value().server(),
            "c");
  EXPECT_EQ(world_.restored, "ticket:all bytes");
  EXPECT_EQ(Calls().back(), "a settle for b");
}

TEST_F(ClusterTest, FailedMoveIsSettledToo) {
  world_.restores_fail = true;
  const Client destination = client_.At(world_.addresses["c"]).value();
  EXPECT_EQ(ErrorReason(client_.MoveSession("s", destination).status()),
            "MEMORY_LIMIT");
  EXPECT_EQ(Calls().back(), "a settle for b");
}

TEST_F(ClusterTest, MoveToTheOwnerRestoresNothing) {
  ABSL_EXPECT_OK(client_.MoveSession("s", client_.At("b").value()));
  EXPECT_THAT(world_.restored, IsEmpty());
  EXPECT_EQ(Calls().back(), "a settle for b");
}

TEST_F(ClusterTest, NamedServerThatIsDownIsNotWaitedFor) {
  world_.down = "c";
  EXPECT_EQ(ErrorReason(client_.At("c").status()), "OWNER_UNAVAILABLE");
  EXPECT_THAT(Calls(), ElementsAre("a info", "a info for c"));
}

}  // namespace
}  // namespace tensord::client
