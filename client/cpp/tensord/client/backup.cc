// The calls of Client that carry a whole session: dump, restore and move.

#include <optional>
#include <utility>

#include "absl/strings/cord.h"
#include "tensord/client/client.h"
#include "tensord/client/internal/connection.h"

namespace tensord::client {
namespace {

using internal::Attempt;
using internal::Connection;
using internal::Retries;
using internal::Stub;

// Gives `take` each message of a dump. If `take` fails, that is the result.
absl::Status ReadDump(
    const Connection& connection, const v1::DumpSessionRequest& request,
    const SessionTransferOptions& options,
    absl::FunctionRef<absl::Status(const v1::DumpSessionResponse&)> take) {
  std::optional<int64_t> total;
  int64_t done = 0;
  absl::Status taken;
  const auto send = [&](const Attempt& attempt) {
    grpc::ClientContext context;
    const auto reader = attempt.Prepare(context).DumpSession(&context, request);
    for (v1::DumpSessionResponse message; reader->Read(&message);) {
      if (!taken.ok()) continue;  // Finish needs the stream read to its end.
      if (!total) total = message.estimated_bytes();
      taken = take(message);
      if (!taken.ok()) context.TryCancel();
      done += message.data().size();
      if (options.progress) options.progress(done, std::max(done, *total));
    }
    absl::Status ended = attempt.Finish(reader->Finish());
    if (!total) {
      ended.Update(absl::DataLossError("the server sent an empty dump"));
      return ended;
    }
    // `take` cannot go back, so this attempt is the last.
    taken.Update(ended);
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(
      connection.Run(connection.Begin(Retries::kRead, options.timeout), send));
  return taken;
}

// One call of RestoreSession. Unless it is finished, it creates nothing.
class Restoration {
 public:
  Restoration(const Attempt& attempt, v1::RestoreHeader header) {
    writer_ = attempt.Prepare(context_).RestoreSession(&context_, &response_);
    v1::RestoreSessionRequest request;
    *request.mutable_header() = std::move(header);
    open_ = writer_->Write(request);
  }

  ~Restoration() {
    if (writer_ == nullptr) return;
    context_.TryCancel();
    writer_->Finish();
  }

  // False once the server has refused. Finish says why.
  bool open() const { return open_; }

  void Write(const absl::Cord& bytes) {
    v1::RestoreSessionRequest request;
    request.set_data(bytes);
    open_ = open_ && writer_->Write(request);
  }

  absl::StatusOr<v1::SessionInfo> Finish() {
    const auto writer = std::move(writer_);
    writer->WritesDone();
    ABSL_RETURN_IF_ERROR(internal::ToStatus(writer->Finish()));
    return response_.session();
  }

 private:
  grpc::ClientContext context_;
  v1::RestoreSessionResponse response_;
  std::unique_ptr<grpc::ClientWriter<v1::RestoreSessionRequest>> writer_;
  bool open_ = false;
};

template <typename Message>
Message About(std::string_view name, const SessionTransferOptions& options) {
  Message message;
  message.set_name(name);
  if (options.tenant) message.set_tenant(*options.tenant);
  return message;
}

}  // namespace

absl::StatusOr<v1::SessionInfo> Client::DumpSession(
    std::string_view name, Session::ByteSink sink,
    const SessionTransferOptions& options) const {
  v1::SessionInfo session;
  ABSL_RETURN_IF_ERROR(ReadDump(
      *connection_, About<v1::DumpSessionRequest>(name, options), options,
      [&](const v1::DumpSessionResponse& message) -> absl::Status {
        if (message.has_session()) session = message.session();
        for (const std::string_view piece : message.data().Chunks()) {
          ABSL_RETURN_IF_ERROR(sink(piece));
        }
        return absl::OkStatus();
      }));
  return session;
}

absl::StatusOr<v1::SessionInfo> Client::RestoreSession(
    std::string_view name, DumpSource source, std::optional<bool> durable,
    const SessionTransferOptions& options) const {
  auto header = About<v1::RestoreHeader>(name, options);
  if (durable) header.set_durable(*durable);
  header.set_replace(options.replace);
  // It has no request id, so the server is waited for beforehand.
  ABSL_RETURN_IF_ERROR(GetServerInfo().status());
  v1::SessionInfo session;
  int attempts = 0;
  const auto send = [&](const Attempt& attempt) -> absl::Status {
    if (++attempts > 1) ABSL_RETURN_IF_ERROR(options.rewind());
    Restoration restoration(attempt, header);
    std::string_view rest;
    for (int64_t done = 0; restoration.open();) {
      if (rest.empty()) {
        ABSL_ASSIGN_OR_RETURN(rest, source());
        if (rest.empty()) break;
      }
      const std::string_view chunk = rest.substr(0, internal::kChunkBytes);
      restoration.Write(absl::Cord(chunk));
      rest.remove_prefix(chunk.size());
      done += chunk.size();
      if (options.progress) options.progress(done, 0);
    }
    ABSL_ASSIGN_OR_RETURN(session, restoration.Finish());
    return absl::OkStatus();
  };
  ABSL_RETURN_IF_ERROR(connection_->Run(
      connection_->Begin(options.rewind ? Retries::kIfRefused : Retries::kNever,
                         options.timeout),
      send));
  return session;
}

absl::StatusOr<v1::SessionInfo> Client::MoveSession(
    std::string_view name, const Client& destination,
    const SessionTransferOptions& options) const {
  ABSL_ASSIGN_OR_RETURN(const v1::GetServerInfoResponse target,
                        destination.GetServerInfo());
  const absl::Time deadline = absl::Now() + options.timeout;
  auto request = About<v1::DumpSessionRequest>(name, options);
  request.set_hand_over(true);

  std::optional<v1::SessionInfo> session;
  std::optional<Restoration> restoration;
  const auto relay = [&](const v1::DumpSessionResponse& message) {
    if (!session) {
      session = message.session();
      if (session->server() == target.server()) return absl::CancelledError();
      auto header = About<v1::RestoreHeader>(name, options);
      header.set_ticket(message.ticket());
      restoration.emplace(Attempt{*destination.connection_, deadline}, header);
    }
    restoration->Write(message.data());
    return restoration->open() ? absl::OkStatus() : absl::CancelledError();
  };
  absl::Status dumped = ReadDump(*connection_, request, options, relay);
  if (!session) return dumped;

  absl::StatusOr<v1::SessionInfo> moved = *session;
  if (restoration) {
    moved = dumped.ok() || !restoration->open()
                ? restoration->Finish()
                : absl::StatusOr<v1::SessionInfo>(dumped);
    restoration.reset();
  }

  // If this fails, the origin settles by itself in a while.
  const auto settled =
      connection_->Naming(session->server())
          .Call(&Stub::SettleSession,
                About<v1::SettleSessionRequest>(name, options),
                connection_->Begin(Retries::kRead, absl::Seconds(30)));
  if (!moved.ok() && settled.ok() &&
      settled->owner().server() == target.server()) {
    // Only the restore's reply was lost.
    session->set_server(target.server());
    session->set_address(target.address());
    return *session;
  }
  return moved;
}

}  // namespace tensord::client
