// A bare stub, connected to a server that owns nothing.

#include <array>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status_matchers.h"
#include "absl/synchronization/notification.h"
#include "gmock/gmock.h"
#include "grpcpp/create_channel.h"
#include "gtest/gtest.h"
#include "server/grpc/messages.h"
#include "server/secrets/authority.h"
#include "tensord/v1/service.grpc.pb.h"
#include "tests/server/forwarding/pod.h"

namespace tensord::rpc {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Stub = v1::TensorService::Stub;

constexpr int64_t kMiB = 1 << 20;

std::string Outcome(const grpc::Status& status) {
  return status.ok() ? "OK" : ReasonIn(status);
}

template <typename Request>
Request With(const std::string& handle) {
  Request request;
  request.set_handle(handle);
  return request;
}

template <typename Request>
Request Named(const std::string& name, Request request = {}) {
  request.set_name(name);
  return request;
}

std::string Pattern(int64_t size) {
  std::string bytes(251, '\0');
  std::iota(bytes.begin(), bytes.end(), 0);
  while (std::ssize(bytes) < size) bytes += bytes;
  bytes.resize(size);
  return bytes;
}

v1::UploadRequest Header(const std::string& handle, int64_t size) {
  v1::UploadRequest request;
  *request.mutable_header() = Named("x", With<v1::UploadHeader>(handle));
  request.mutable_header()->set_dtype(v1::DTYPE_U8);
  request.mutable_header()->add_shape(size);
  return request;
}

v1::ExecuteStreamRequest FetchX(const std::string& handle) {
  v1::ExecuteStreamRequest message;
  message.mutable_request()->set_handle(handle);
  v1::Program& program = *message.mutable_request()->mutable_program();
  v1::Step& step = *program.add_steps();
  step.mutable_cast()->set_dtype(v1::DTYPE_U8);
  step.add_inputs()->set_stored("x");
  step.add_outputs("y");
  program.add_fetch("y");
  return message;
}

using Conversation = grpc::ClientReaderWriter<v1::ExecuteStreamRequest,
                                              v1::ExecuteStreamResponse>;

// The bytes of the next answer's one result, or its reason.
std::string NextAnswer(Conversation& stream) {
  v1::ExecuteStreamResponse message;
  if (!stream.Read(&message)) return Outcome(stream.Finish());
  if (message.has_error()) return message.error().reason();
  const v1::Result result = message.response().results(0);
  std::string bytes(result.tensor().data());
  while (std::ssize(bytes) < result.streamed_bytes() && stream.Read(&message)) {
    bytes += std::string(message.data());
  }
  return bytes;
}

template <typename Condition>
bool Eventually(Condition condition) {
  const absl::Time deadline = absl::Now() + absl::Minutes(1);
  while (absl::Now() < deadline) {
    if (condition()) return true;
    absl::SleepFor(absl::Milliseconds(5));
  }
  return false;
}

class ForwardingTest : public testing::Test {
 protected:
  ForwardingTest() {
    for (const char* name : {"entry", "a", "b"}) {
      leases_.pods[name] = cluster::Presence::kExists;
    }
  }

  void Start(const PodOptions& options = {},
             const std::shared_ptr<grpc::ChannelCredentials>& credentials =
                 grpc::InsecureChannelCredentials()) {
    entry_.emplace("entry", leases_, options);
    PodOptions owner{.tokens = options.tokens,
                     .certificates = options.certificates};
    a_.emplace("a", leases_, owner);
    b_.emplace("b", leases_, owner);
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    stub_ = v1::TensorService::NewStub(grpc::CreateCustomChannel(
        entry_->address().Text(), credentials, arguments));
  }

  void TearDown() override {
    contexts_.clear();
    if (!entry_) return;
    const CallGate& gate = entry_->backend().gate;
    EXPECT_TRUE(Eventually([&] {
      return gate.open_streams() + gate.request_bytes() + gate.reply_bytes() ==
             0;
    }));
  }

  grpc::ClientContext* Context(const std::string& server = "") {
    grpc::ClientContext& context = contexts_.emplace_back();
    context.set_deadline(absl::ToChronoTime(absl::Now() + absl::Minutes(1)));
    if (!token_.empty()) context.AddMetadata("authorization", token_);
    if (!server.empty()) context.AddMetadata("tensord-server", server);
    return &context;
  }

  // Leaves the status in `status_`.
  template <typename Request, typename Response>
  Response Call(grpc::Status (Stub::*method)(grpc::ClientContext*,
                                             const Request&, Response*),
                const Request& request, const std::string& server = "") {
    Response response;
    status_ = (*stub_.*method)(Context(server), request, &response);
    return response;
  }

  v1::OpenSessionResponse Open(const std::string& name,
                               const std::string& server = "") {
    return Call(&Stub::OpenSession, Named<v1::OpenSessionRequest>(name),
                server);
  }

  // The server that has the handle's session, or the reason.
  std::string Where(const std::string& handle) {
    const auto found =
        Call(&Stub::GetSession, With<v1::GetSessionRequest>(handle));
    return status_.ok() ? found.session().server() : Outcome(status_);
  }

  // A handle on a session of `server`, in which x has these bytes.
  std::string Holding(const std::string& server, std::string_view bytes,
                      const std::string& name = "") {
    const std::string handle = Open(name, server).handle();
    v1::UploadResponse response;
    const auto writer = stub_->Upload(Context(), &response);
    writer->Write(Header(handle, std::ssize(bytes)));
    for (size_t sent = 0; sent < bytes.size(); sent += kMiB) {
      v1::UploadRequest part;
      part.set_data(bytes.substr(sent, kMiB));
      writer->Write(part);
    }
    writer->WritesDone();
    EXPECT_EQ(Outcome(writer->Finish()), "OK");
    EXPECT_EQ(response.tensor().name(), "x");
    return handle;
  }

  auto BeginDownload(const std::string& handle) {
    return stub_->Download(Context(),
                           Named("x", With<v1::DownloadRequest>(handle)));
  }

  // Leaves the status in `status_`.
  template <typename Message>
  std::string ReadAll(std::unique_ptr<grpc::ClientReader<Message>> reader) {
    std::string bytes;
    for (Message part; reader->Read(&part);) bytes += std::string(part.data());
    status_ = reader->Finish();
    return bytes;
  }

  std::string Restore(const v1::RestoreHeader& header, std::string_view dump,
                      const std::string& server = "") {
    v1::RestoreSessionResponse response;
    const auto writer = stub_->RestoreSession(Context(server), &response);
    v1::RestoreSessionRequest part;
    *part.mutable_header() = header;
    // The session's name comes in several pieces.
    for (size_t sent = 0; sent < dump.size(); sent += 7, part.Clear()) {
      part.set_data(dump.substr(sent, 7));
      writer->Write(part);
    }
    writer->WritesDone();
    status_ = writer->Finish();
    return status_.ok() ? response.session().server() : Outcome(status_);
  }

  // Returns once the owner has the wait.
  std::future<std::string> BeginWait(grpc::ClientContext* context) {
    auto request =
        Named("never", With<v1::GetTensorInfoRequest>(Open("", "a").handle()));
    request.set_wait(true);
    EXPECT_TRUE(a_->backend().open_calls.AwaitNone(absl::Minutes(1)));
    auto outcome = std::async(std::launch::async, [this, context, request] {
      v1::GetTensorInfoResponse response;
      return Outcome(stub_->GetTensorInfo(context, request, &response));
    });
    EXPECT_TRUE(Eventually([&] {
      return !a_->backend().open_calls.AwaitNone(absl::ZeroDuration());
    }));
    return outcome;
  }

  std::vector<std::string> ListInPagesOfTwo(const std::string& server = "") {
    std::vector<std::string> found;
    v1::ListSessionsRequest request;
    request.set_page_size(2);
    do {
      const auto page = Call(&Stub::ListSessions, request, server);
      for (const v1::SessionInfo& session : page.sessions()) {
        found.push_back(absl::StrCat(session.name(), "@", session.server(),
                                     session.problem().empty() ? "" : "!"));
      }
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    return found;
  }

  cluster::FakeLeases leases_;
  auth::Tokens tokens_;
  auth::Certificates certificates_;
  std::optional<Pod> entry_, a_, b_;
  std::unique_ptr<Stub> stub_;
  std::list<grpc::ClientContext> contexts_;
  std::string token_;
  grpc::Status status_;
};

TEST_F(ForwardingTest, ANameOrAHandleLeadsToItsOwnerWhateverTheHeaderSays) {
  Start();
  const std::string id = Open("shop", "a").session().id();
  for (const char* server : {"", "entry", "a", "b", "absent"}) {
    const v1::OpenSessionResponse opened = Open("shop", server);
    EXPECT_EQ(opened.session().id(), id) << server;
    Call(&Stub::GetSession, With<v1::GetSessionRequest>(opened.handle()),
         server);
    EXPECT_EQ(Outcome(status_), "OK") << server;
  }
  Call(&Stub::DeleteSession, Named<v1::DeleteSessionRequest>("shop"), "b");
  EXPECT_THAT(a_->backend().store.Names(), testing::IsEmpty());
}

TEST_F(ForwardingTest, TheHeaderPicksTheServerOfOtherCalls) {
  Start();
  EXPECT_EQ(Call(&Stub::GetServerInfo, {}, "b").server(), "b");
  EXPECT_EQ(Call(&Stub::GetServerInfo, {}).server(), "entry");
  EXPECT_EQ(Where(Open("", "b").handle()), "b");
  for (const char* absent : {"c", "../a", "127.0.0.1:1"}) {
    Call(&Stub::GetServerInfo, {}, absent);
    EXPECT_EQ(Outcome(status_), "INVALID_ARGUMENT") << absent;
  }
  EXPECT_THAT(
      entry_->backend().metrics.Render({}),
      HasSubstr(R"(forwarded_calls_total{method="GetSession",code="OK"} 1)"));
}

TEST_F(ForwardingTest, TheAddressInAHandleIsNotDialled) {
  Start();
  const std::string handle = Open("", "a").handle();
  const std::string secret = handle.substr(0, handle.find(".a@"));
  const std::string elsewhere = b_->address().Text();
  EXPECT_EQ(Where(secret + ".c@" + elsewhere), "HANDLE_EXPIRED");
  EXPECT_EQ(b_->backend().metrics.connections(), 0);
  EXPECT_EQ(Where("nonsense"), "INVALID_HANDLE");
}

TEST_F(ForwardingTest, AProxyForTheInternetSeesNoCall) {
  Start();
  setenv("https_proxy", ("http://" + b_->address().Text()).c_str(), 1);
  EXPECT_EQ(Call(&Stub::GetServerInfo, {}, "a").server(), "a");
  unsetenv("https_proxy");
}

TEST_F(ForwardingTest, AnErrorIsTheSameAsWithoutTheHop) {
  Start();
  const auto fail_at = [&](const std::string& server) {
    const std::string handle = Open("", server).handle();
    Call(&Stub::GetTensorInfo,
         Named("é", With<v1::GetTensorInfoRequest>(handle)));
    return std::tuple(status_.error_code(), status_.error_message(),
                      status_.error_details());
  };
  EXPECT_EQ(fail_at("a"), fail_at("entry"));
  EXPECT_EQ(Outcome(status_), "TENSOR_NOT_FOUND");
}

TEST_F(ForwardingTest, LargeMessagesAndTransfersArriveWhole) {
  Start();
  const std::string bytes = Pattern(5 * kMiB + 3);
  const std::string handle = Holding("a", bytes);
  EXPECT_TRUE(ReadAll(BeginDownload(handle)) == bytes);
  EXPECT_EQ(Outcome(status_), "OK");

  auto echo = With<v1::ExecuteRequest>(handle);
  v1::Tensor& input = (*echo.mutable_program()->mutable_inputs())["t"];
  input.set_dtype(v1::DTYPE_U8);
  input.add_shape(3 * kMiB);
  input.set_data(std::string_view(bytes).substr(0, 3 * kMiB));
  echo.mutable_program()->add_fetch("t");
  EXPECT_TRUE(Call(&Stub::Execute, echo).results(0).tensor().data() ==
              input.data());
}

TEST_F(ForwardingTest, ARefusalReachesAnUploadThatIsSendingNothing) {
  Start();
  v1::UploadResponse response;
  const auto writer = stub_->Upload(Context(), &response);
  writer->Write(Header(Open("", "a").handle(), int64_t{1} << 40));
  EXPECT_EQ(Outcome(writer->Finish()), "MEMORY_LIMIT");
}

TEST_F(ForwardingTest, AnUploadThatIsCancelledStoresNothing) {
  Start();
  const std::string handle = Open("", "a").handle();
  v1::UploadResponse response;
  grpc::ClientContext* const context = Context();
  const auto writer = stub_->Upload(context, &response);
  v1::UploadRequest whole = Header(handle, 3);
  whole.set_data("abc");
  writer->Write(whole);
  const CallGate& owner = a_->backend().gate;
  ASSERT_TRUE(Eventually([&] { return owner.open_streams() == 1; }));
  context->TryCancel();
  ASSERT_TRUE(Eventually([&] { return owner.open_streams() == 0; }));
  ReadAll(BeginDownload(handle));
  EXPECT_EQ(Outcome(status_), "TENSOR_NOT_FOUND");
}

TEST_F(ForwardingTest, EachRequestOfAStreamGoesToItsOwnServer) {
  Start();
  const std::string large = Pattern(3 * kMiB);
  const std::string a = Holding("a", large);
  const std::string gone = a.substr(0, a.find(".a@")) + ".c";
  const std::vector<std::pair<std::string, std::string>> turns = {
      {a, large},
      {a, large},
      {Holding("entry", "here"), "here"},
      {Open("", "b").handle(), "TENSOR_NOT_FOUND"},
      {Holding("b", "there"), "there"},
      {gone, "HANDLE_EXPIRED"},
      {a, large}};
  const auto stream = stub_->ExecuteStream(Context());
  for (const auto& [handle, answer] : turns) stream->Write(FetchX(handle));
  stream->WritesDone();
  for (const auto& [handle, answer] : turns) {
    EXPECT_TRUE(NextAnswer(*stream) == answer) << answer.size();
  }
  EXPECT_EQ(NextAnswer(*stream), "OK");
  EXPECT_TRUE(a_->backend().open_calls.AwaitNone(absl::Minutes(1)));
  EXPECT_THAT(a_->backend().metrics.Render({}),
              testing::Not(HasSubstr("CANCELLED")));
}

TEST_F(ForwardingTest, ADumpAndItsRestoreFindTheSessionByItsName) {
  Start();
  const std::string handle = Holding("a", "old", "shop");
  const std::string dump = ReadAll(
      stub_->DumpSession(Context(), Named<v1::DumpSessionRequest>("shop")));
  Holding("a", "new", "shop");
  v1::RestoreHeader replace;
  replace.set_replace(true);
  EXPECT_EQ(Restore(replace, dump, "b"), "a");
  EXPECT_EQ(ReadAll(BeginDownload(handle)), "old");
  EXPECT_EQ(Restore(Named<v1::RestoreHeader>("copy"), dump, "b"), "b");
  EXPECT_EQ(Restore({}, dump), "SESSION_EXISTS");
}

TEST_F(ForwardingTest, AHandleExpiresWhenItsSessionMoves) {
  Start();
  const std::string handle = Holding("a", "x", "shop");
  auto request = Named<v1::DumpSessionRequest>("shop");
  request.set_hand_over(true);
  auto reader = stub_->DumpSession(Context(), request);
  v1::DumpSessionResponse first;
  ASSERT_TRUE(reader->Read(&first));
  const std::string dump =
      std::string(first.data()) + ReadAll(std::move(reader));
  EXPECT_EQ(Where(handle), "SESSION_MOVING");
  v1::RestoreHeader header;
  header.set_ticket(first.ticket());
  EXPECT_EQ(Restore(header, dump, "b"), "b");
  Call(&Stub::SettleSession, Named<v1::SettleSessionRequest>("shop"), "a");
  EXPECT_EQ(Where(handle), "HANDLE_EXPIRED");
  EXPECT_EQ(Where(Open("shop", "a").handle()), "b");
}

TEST_F(ForwardingTest, AListingHasTheClusterOrTheServerInTheHeader) {
  Start();
  for (const auto& [name, server] : std::map<std::string, std::string>{
           {"p", "b"}, {"q", "a"}, {"r", "entry"}, {"s", "b"}, {"t", "b"}}) {
    Open(name, server);
  }
  EXPECT_THAT(ListInPagesOfTwo(),
              ElementsAre("p@b", "q@a", "r@entry", "s@b", "t@b"));
  EXPECT_THAT(ListInPagesOfTwo("b"), ElementsAre("p@b", "s@b", "t@b"));
  EXPECT_THAT(ListInPagesOfTwo("entry"), ElementsAre("r@entry"));
  b_.reset();
  EXPECT_THAT(ListInPagesOfTwo(),
              ElementsAre("p@b!", "q@a", "r@entry", "s@b!", "t@b!"));
}

TEST_F(ForwardingTest, CancellingACallEndsItAtItsOwner) {
  Start();
  grpc::ClientContext* const context = Context();
  auto outcome = BeginWait(context);
  context->TryCancel();
  outcome.wait();
  EXPECT_TRUE(a_->backend().open_calls.AwaitNone(absl::Seconds(30)));
}

TEST_F(ForwardingTest, TheDeadlineEndsACallAtItsOwner) {
  Start();
  const std::string handle = Open("", "a").handle();
  auto request = Named("never", With<v1::GetTensorInfoRequest>(handle));
  request.set_wait(true);
  grpc::ClientContext context;
  context.set_deadline(
      absl::ToChronoTime(absl::Now() + absl::Milliseconds(200)));
  v1::GetTensorInfoResponse response;
  EXPECT_EQ(stub_->GetTensorInfo(&context, request, &response).error_code(),
            grpc::StatusCode::DEADLINE_EXCEEDED);
  EXPECT_TRUE(a_->backend().open_calls.AwaitNone(absl::Seconds(30)));
}

TEST_F(ForwardingTest, DrainingEndsWaitsAndIdleStreamsButNoDownload) {
  Start();
  const std::string bytes = Pattern(16 * kMiB);
  const std::string handle = Holding("b", bytes);
  const auto stream = stub_->ExecuteStream(Context());
  stream->Write(FetchX(Holding("b", "x")));
  ASSERT_EQ(NextAnswer(*stream), "x");
  auto download = BeginDownload(handle);
  download->WaitForInitialMetadata();
  auto wait = BeginWait(Context());

  entry_->server().Drain();
  ASSERT_TRUE(Eventually([&] {
    entry_->backend().open_calls.Review(/*draining=*/true);
    return entry_->backend().gate.open_streams() == 1;
  }));
  EXPECT_EQ(wait.get(), "DRAINING");
  EXPECT_EQ(NextAnswer(*stream), "DRAINING");
  EXPECT_EQ(Where(handle), "DRAINING");
  EXPECT_TRUE(ReadAll(std::move(download)) == bytes);
}

TEST_F(ForwardingTest, AShutdownDoesNotDenyWhatTheOwnerMayHaveDone) {
  Start();
  Open("shop", "a");
  absl::Notification deleting;
  absl::Notification answered;
  leases_.fate = [&](bool is_write) {
    if (is_write && !deleting.HasBeenNotified()) deleting.Notify();
    if (is_write) answered.WaitForNotification();
    return cluster::FakeLeases::Fate::kWorks;
  };
  std::jthread shutdown([&] {
    deleting.WaitForNotification();
    Eventually([&] {
      entry_->backend().open_calls.InterruptAll(CallGate::Draining());
      return answered.HasBeenNotified();
    });
  });
  Call(&Stub::DeleteSession, Named<v1::DeleteSessionRequest>("shop"));
  answered.Notify();
  EXPECT_EQ(Outcome(status_), "OWNER_UNAVAILABLE");
  EXPECT_THAT(a_->backend().store.Names(), testing::IsEmpty());
  a_.reset();
}

TEST_F(ForwardingTest, AStreamThatEndsWithDrainingHasToldOfEachCommit) {
  Start();
  for (int round = 0; round < 60; ++round) {
    const std::string handle = Open("", round % 2 ? "a" : "entry").handle();
    v1::ExecuteStreamRequest write;
    write.mutable_request()->set_handle(handle);
    write.mutable_request()->mutable_program()->set_source("n = 1");
    const auto stream = stub_->ExecuteStream(Context());
    for (int i = 0; i < 20; ++i) stream->Write(write);
    v1::ExecuteStreamResponse answer;
    ASSERT_TRUE(stream->Read(&answer));
    uint64_t told = 0;
    do {
      told = answer.response().version();
      for (const Pod* pod : {&*a_, &*entry_}) {
        pod->backend().open_calls.InterruptAll(CallGate::Draining());
      }
    } while (stream->Read(&answer));
    const std::string outcome = Outcome(stream->Finish());
    if (outcome == "OWNER_UNAVAILABLE") continue;
    EXPECT_EQ(outcome, "DRAINING");
    const auto now =
        Call(&Stub::GetSession, With<v1::GetSessionRequest>(handle));
    EXPECT_EQ(now.session().version(), told);
  }
}

TEST_F(ForwardingTest, StreamsThatAreCutOffAtAnyPointLeaveNothingBehind) {
  Start();
  const std::array handles = {Holding("a", Pattern(3 * kMiB)),
                              Holding("b", "x")};
  const auto cut_off_streams = [&] {
    for (int messages = 0; messages < 40; ++messages) {
      grpc::ClientContext context;
      const auto stream = stub_->ExecuteStream(&context);
      for (int i = 0; i < 3; ++i) stream->Write(FetchX(handles[i % 2]));
      v1::ExecuteStreamResponse message;
      for (int i = 0; i < messages % 10; ++i) stream->Read(&message);
      context.TryCancel();
      stream->Finish();
    }
  };
  {
    std::array<std::jthread, 4> callers;
    for (std::jthread& caller : callers) caller = std::jthread(cut_off_streams);
  }
  for (const Pod* pod : {&*entry_, &*a_, &*b_}) {
    EXPECT_TRUE(pod->backend().open_calls.AwaitNone(absl::Seconds(30)));
  }
}

TEST_F(ForwardingTest, AnOwnerThatDrainsEndsAnIdleStream) {
  Start();
  const auto stream = stub_->ExecuteStream(Context());
  stream->Write(FetchX(Holding("a", "x")));
  ASSERT_EQ(NextAnswer(*stream), "x");
  ASSERT_TRUE(Eventually([&] {
    a_->backend().open_calls.Review(/*draining=*/true);
    return a_->backend().gate.open_streams() == 0;
  }));
  EXPECT_EQ(NextAnswer(*stream), "DRAINING");
}

TEST_F(ForwardingTest, ACallerThatDoesNotReadHoldsTheOwnerBackUntilItIsEnded) {
  Start({.stall_timeout = absl::Seconds(1)});
  auto download = BeginDownload(Holding("a", Pattern(32 * kMiB)));
  download->WaitForInitialMetadata();
  absl::SleepFor(absl::Milliseconds(300));
  EXPECT_EQ(a_->backend().gate.open_streams(), 1);
  EXPECT_GT(entry_->backend().gate.reply_bytes(), 2 * kMiB);
  ASSERT_TRUE(Eventually([&] {
    entry_->backend().open_calls.Review(/*draining=*/false);
    return a_->backend().gate.open_streams() == 0;
  }));
  EXPECT_LT(ReadAll(std::move(download)).size(), 8 * kMiB);
  EXPECT_FALSE(status_.ok());
}

TEST_F(ForwardingTest, RepliesThatDoNotFitAreRefused) {
  Start({.messages = {.replies = kMiB}});
  const std::string handle = Holding("a", Pattern(2 * kMiB));
  ReadAll(BeginDownload(handle));
  EXPECT_EQ(Outcome(status_), "OVERLOADED");
  // A program may have committed, which OVERLOADED would deny.
  Call(&Stub::Execute, FetchX(handle).request());
  EXPECT_EQ(Outcome(status_), "OWNER_UNAVAILABLE");
}

TEST_F(ForwardingTest, AnOwnerIsFoundAgainAtANewAddressUnlessItIsGone) {
  Start();
  const std::string handle = Open("shop", "a").handle();
  a_.reset();
  EXPECT_EQ(Where(handle), "OWNER_UNAVAILABLE");
  a_.emplace("a", leases_);
  EXPECT_TRUE(Eventually([&] { return Where(handle) == "SERVER_RESTARTED"; }));

  Open("kept", "a");
  a_.reset();
  leases_.pods.erase("a");
  EXPECT_TRUE(Eventually([&] { return Where(handle) == "HANDLE_EXPIRED"; }));
  Open("kept", "a");
  EXPECT_EQ(Outcome(status_), "OWNER_UNAVAILABLE");
  Call(&Stub::GetServerInfo, {}, "a");
  EXPECT_EQ(Outcome(status_), "OWNER_UNAVAILABLE");

  v1::ReleaseServerRequest release;
  release.set_server("a");
  Call(&Stub::ReleaseServer, release);
  Call(&Stub::GetServerInfo, {}, "a");
  EXPECT_EQ(Outcome(status_), "INVALID_ARGUMENT");
}

TEST_F(ForwardingTest, AServerThatHasTakenOverAnAddressDoesNotStandIn) {
  Start();
  const std::string handle = Open("", "a").handle();
  const int port = a_->address().port;
  a_.reset();
  b_.emplace("b", leases_, PodOptions{.port = port});
  ASSERT_TRUE(Eventually([&] {
    Call(&Stub::GetServerInfo, {}, "a");
    return absl::StrContains(status_.error_message(), "reached 'b'");
  }));
  a_.emplace("a", leases_);
  EXPECT_TRUE(Eventually([&] { return Where(handle) == "SERVER_RESTARTED"; }));
}

TEST_F(ForwardingTest, AListingFindsAServerWhoseAddressAnotherHasTaken) {
  Start();
  Open("shop", "a");
  const int port = a_->address().port;
  a_.reset();
  b_.emplace("b", leases_, PodOptions{.port = port});
  ASSERT_TRUE(Eventually([&] {
    const auto page = Call(&Stub::ListSessions, {});
    return absl::StrContains(page.sessions(0).problem(), "reached 'b'");
  }));
  a_.emplace("a", leases_);
  ABSL_ASSERT_OK(a_->backend().cluster->Open({.name = "shop"}));
  EXPECT_THAT(ListInPagesOfTwo(), ElementsAre("shop@a"));
}

TEST_F(ForwardingTest, AKnownOwnerIsReachedWhileTheApiServerIsDown) {
  Start();
  Open("shop", "a");
  Open("shop");
  leases_.SetFate(cluster::FakeLeases::Fate::kRefused);
  EXPECT_EQ(Where(Open("shop").handle()), "a");
  Open("new");
  EXPECT_EQ(Outcome(status_), "CLUSTER_UNAVAILABLE");
}

TEST_F(ForwardingTest, TheCallersTokenGoesAlongUntilItIsRevoked) {
  const auto admit = [&](const std::string& file) {
    tokens_.Replace(auth::ParseTokens({file}).value());
  };
  const std::string reader = auth::FormatEntry("r", "shop", auth::Role::kRead);
  admit(reader + auth::FormatEntry("w", "shop", auth::Role::kWrite));
  Start({.tokens = &tokens_});
  token_ = "Bearer w";
  const std::string handle = Holding("a", "x", "stock");
  const auto stream = stub_->ExecuteStream(Context());
  stream->Write(FetchX(handle));
  ASSERT_EQ(NextAnswer(*stream), "x");

  token_ = "Bearer r";
  Call(&Stub::DeleteProgram,
       Named("f", With<v1::DeleteProgramRequest>(handle)));
  EXPECT_EQ(Outcome(status_), "PERMISSION_DENIED");
  admit(reader);
  a_->backend().open_calls.Review(/*draining=*/false);
  EXPECT_EQ(NextAnswer(*stream), "UNAUTHENTICATED");
}

TEST_F(ForwardingTest, UnderMutualTlsAServerShowsItsLastAdmissibleCertificate) {
  const auto renew = [&] {
    const secrets::Identity authority = secrets::NewAuthority();
    const std::vector<std::string> hosts = {"127.0.0.1"};
    const secrets::Identity own =
        secrets::NewServerIdentity(authority, hosts).value();
    auth::Certificates::Set set{
        .chain = own.certificate,
        .key = own.key,
        .client_authorities = secrets::NewAuthority().certificate,
        .in_cluster = true};
    EXPECT_THAT(certificates_.Replace(set).message(),
                HasSubstr("an issuer in the client CA"));
    set.client_authorities = authority.certificate;
    ABSL_EXPECT_OK(certificates_.Replace(set));
    return grpc::SslCredentials(
        {authority.certificate, own.key, own.certificate});
  };
  Start({.certificates = &certificates_}, renew());
  const std::string handle = Holding("a", Pattern(2 * kMiB));
  renew();
  a_.emplace("a", leases_, PodOptions{.certificates = &certificates_});
  EXPECT_TRUE(Eventually([&] { return Where(handle) == "SERVER_RESTARTED"; }));
}

TEST_F(ForwardingTest, AServerWithAnUntrustedCertificateGetsNoCall) {
  const std::vector<std::string> hosts = {"127.0.0.1"};
  const secrets::Identity authority = secrets::NewAuthority();
  const auto own = secrets::NewServerIdentity(authority, hosts).value();
  ABSL_EXPECT_OK(certificates_.Replace({own.certificate, own.key}));
  Start({.certificates = &certificates_},
        grpc::SslCredentials({authority.certificate}));
  EXPECT_EQ(Where(Open("", "a").handle()), "a");

  const auto other =
      secrets::NewServerIdentity(secrets::NewAuthority(), hosts).value();
  auth::Certificates untrusted;
  ABSL_EXPECT_OK(untrusted.Replace({other.certificate, other.key}));
  b_.emplace("b", leases_, PodOptions{.certificates = &untrusted});
  Open("", "b");
  EXPECT_EQ(Outcome(status_), "OWNER_UNAVAILABLE");
  b_.reset();
}

}  // namespace
}  // namespace tensord::rpc
