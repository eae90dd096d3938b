#include "server/transport/connection.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "absl/log/log.h"

namespace tensord::transport {
namespace {

using grpc_event_engine::experimental::Slice;

// What one read takes, unless it goes straight into a parcel. It is less when
// memory is tight, since it may have to be held back.
constexpr size_t kBiteBytes = 64 << 10;
constexpr size_t kSmallBiteBytes = 2 << 10;
// What a connection reads before the next has its turn.
constexpr size_t kTurnBytes = 512 << 10;
// A write of this size may have used up the client's window.
constexpr size_t kBulkBytes = 16 << 10;

constexpr std::chrono::seconds kHandshakeTimeout(20);
// How long a client may take nothing while memory is short.
constexpr std::chrono::seconds kPatience(4);
// Fewer stuck calls than this are not why the process is short.
constexpr int64_t kManyStuck = 1024;

EventEngine::ResolvedAddress AddressOf(int descriptor,
                                       decltype(getsockname) ask) {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  ask(descriptor, address, &size);
  return {address, size};
}

}  // namespace

class Connection::Endpoint final : public EventEngine::Endpoint {
 public:
  Endpoint(std::shared_ptr<Connection> connection, int descriptor)
      : connection_(std::move(connection)),
        peer_(AddressOf(descriptor, getpeername)),
        local_(AddressOf(descriptor, getsockname)) {}
  ~Endpoint() override { connection_->Release(); }

  bool Read(Callback on_read, SliceBuffer* buffer, ReadArgs) override {
    connection_->Read(std::move(on_read), buffer);
    return false;
  }
  bool Write(Callback on_written, SliceBuffer* data, WriteArgs) override {
    return connection_->Write(std::move(on_written), *data);
  }
  const EventEngine::ResolvedAddress& GetPeerAddress() const override {
    return peer_;
  }
  const EventEngine::ResolvedAddress& GetLocalAddress() const override {
    return local_;
  }
  std::shared_ptr<TelemetryInfo> GetTelemetryInfo() const override {
    return nullptr;
  }

 private:
  const std::shared_ptr<Connection> connection_;
  const EventEngine::ResolvedAddress peer_;
  const EventEngine::ResolvedAddress local_;
};

Connection::Connection(const ConnectionContext& context, Poller& poller,
                       std::unique_ptr<Socket> socket, Overhead::Hold memory)
    : context_(context),
      poller_(poller),
      memory_(std::move(memory)),
      socket_(std::move(socket)),
      intake_(context.overhead, context.parcels) {
  ++context_.metrics.connections();
}

void Connection::Read(Callback on_read, SliceBuffer* buffer) {
  const absl::MutexLock lock(mutex_);
  on_read_ = std::move(on_read);
  input_ = buffer;
  if (readable_ || !held_back_.empty() || socket_ == nullptr) {
    poller_.Schedule(*this);
  }
}

bool Connection::Write(Callback on_written, SliceBuffer& data) {
  const absl::MutexLock lock(mutex_);
  if (socket_ != nullptr) {
    intake_.Observe(data);
    sent_at_ = Instant::clock::now();
    if (data.Length() >= kBulkBytes) bulk_sent_at_ = prompted_at_ = sent_at_;
    data.MoveFirstNBytesIntoSliceBuffer(data.Length(), output_);
    Send();
    Settle();
  }
  if (socket_ != nullptr && output_.Length() == 0) return true;
  on_written_ = std::move(on_written);
  if (socket_ == nullptr) poller_.Schedule(*this);
  return false;
}

void Connection::Release() {
  const absl::MutexLock lock(mutex_);
  stage_ = Stage::kReleased;
  poller_.Schedule(*this);
}

Connection::Next Connection::Serve(uint32_t events) {
  absl::ReleasableMutexLock lock(mutex_);
  // TLS may have needed to write in order to read.
  readable_ |= events != 0;
  hung_up_ |= (events & (EPOLLRDHUP | EPOLLHUP | EPOLLERR)) != 0;
  if (stage_ == Stage::kReleased) Close();

  std::unique_ptr<Endpoint> endpoint;
  if (socket_ != nullptr && stage_ == Stage::kHandshake) endpoint = Handshake();
  if (socket_ != nullptr && events != 0 && socket_->wants_to_write() &&
      stage_ == Stage::kServed) {
    Send();
  }
  const bool lacks_memory = socket_ != nullptr && on_read_ && !Receive();
  Settle();

  const bool closed = socket_ == nullptr;
  const bool has_input = on_read_ && input_->Length() > 0;
  Callback on_read;
  Callback on_written;
  if (closed || has_input) on_read.swap(on_read_);
  if (closed || output_.Length() == 0) on_written.swap(on_written_);
  const Next next = closed && stage_ != Stage::kServed ? Next::kLeave
                    : lacks_memory                     ? Next::kRetry
                                                       : Next::kWait;
  lock.Release();

  const auto outcome = [](bool ok) {
    return ok ? absl::OkStatus()
              : absl::UnavailableError("the connection is closed");
  };
  if (endpoint != nullptr) context_.serve(std::move(endpoint));
  if (on_written) on_written(outcome(!closed));
  if (on_read) on_read(outcome(has_input));
  return next;
}

void Connection::Review(Instant now, bool ending) {
  const absl::MutexLock lock(mutex_);
  if (socket_ == nullptr) return;
  // The socket reports room only when it has much.
  if (output_.Length() > 0) Send();
  const auto blocked =
      output_.Length() > 0 ? now - sent_at_ : Instant::duration::zero();
  std::string_view limit;
  if (blocked > context_.stall_timeout) {
    limit = "stall_timeout_seconds";
  } else if (blocked > kPatience && context_.short_of_memory()) {
    limit = "reply_memory_limit";
  } else if (intake_.IsStarved(now) || IsInTheWay(now)) {
    limit = "process_memory_limit";
  }
  if (!limit.empty()) context_.metrics.CountRefusal(limit, "a connection");
  if (!limit.empty() || ending ||
      (stage_ == Stage::kHandshake && now - accepted_at_ > kHandshakeTimeout)) {
    Close();
  }
  if (socket_ != nullptr) Prompt(now);
  Settle();
  if (socket_ == nullptr || on_written_) poller_.Schedule(*this);
}

std::unique_ptr<Connection::Endpoint> Connection::Handshake() {
  const absl::StatusOr<bool> done = socket_->Handshake();
  if (!done.ok()) {
    if (!absl::IsCancelled(done.status())) {
      LOG_EVERY_N_SEC(WARNING, 10)
          << "a TLS handshake failed: " << done.status().message();
    }
    Close();
  }
  if (!done.value_or(false)) return nullptr;
  stage_ = Stage::kServed;
  return std::make_unique<Endpoint>(
      std::static_pointer_cast<Connection>(shared_from_this()),
      socket_->descriptor());
}

bool Connection::Receive() {
  if (!readable_ && held_back_.empty()) return true;
  if (!intake_.HasRoom()) return false;
  if (!held_back_.empty()) {
    held_back_.erase(0, intake_.Feed(held_back_, *input_));
    if (held_back_.empty()) held_back_.shrink_to_fit();
  }
  for (size_t total = 0; socket_ != nullptr && readable_ &&
                         held_back_.empty() && total < kTurnBytes;) {
    if (total > 0 && !intake_.HasRoom()) return false;
    total += ReceiveOnce();
  }
  return held_back_.empty();
}

size_t Connection::ReceiveOnce() {
  const size_t bite =
      context_.overhead.IsTight() ? kSmallBiteBytes : kBiteBytes;
  Socket::Progress progress;
  if (const auto [start, size] = intake_.NextVacancy();
      start != nullptr && size >= bite / 2) {
    progress = socket_->Read(
        {start.get(), std::min(static_cast<size_t>(size), 2 * kTurnBytes)});
    intake_.Filled(progress.bytes, *input_);
  } else {
    std::array<char, kBiteBytes> buffer;
    progress = socket_->Read(std::span(buffer).first(bite));
    const std::string_view bytes(buffer.data(), progress.bytes);
    held_back_ = bytes.substr(intake_.Feed(bytes, *input_));
  }
  // No further event tells of an end that has been reported.
  if (progress.state == Socket::State::kBlocked) {
    readable_ = hung_up_ && progress.bytes > 0;
  }
  if (progress.state == Socket::State::kEnded) Close();
  return progress.bytes;
}

void Connection::Send() {
  const auto [bytes, state] = socket_->Write(output_);
  if (bytes > 0 && output_.Length() > 0) sent_at_ = Instant::clock::now();
  if (state == Socket::State::kEnded) Close();
}

// A client keeps news of what it has read until that is half of its window,
// which can be many megabytes, or until it has something else to send. The
// answer to a ping brings the news, and so tells a slow reader from none.
void Connection::Prompt(Instant now) {
  if (!bulk_sent_at_ || output_.Length() > 0) return;
  const auto silence = now - *bulk_sent_at_;
  if (!intake_.has_streams() || silence > context_.stall_timeout) {
    return bulk_sent_at_.reset();
  }
  // Each pause is longer than the last.
  if (silence < std::chrono::milliseconds(200) ||
      now - prompted_at_ < silence / 4) {
    return;
  }
  // gRPC writes only whole frames, and ignores an answer that it does not know.
  constexpr std::string_view kPing("\0\0\x08\x06\0\0\0\0\0reading?", 17);
  output_.Append(Slice::FromCopiedString(kPing));
  sent_at_ = prompted_at_ = now;
  Send();
}

bool Connection::IsInTheWay(Instant now) {
  const int64_t stuck = intake_.CountStuck(now, !held_back_.empty());
  const int64_t total = *context_.stuck_calls +=
      stuck - std::exchange(stuck_calls_, stuck);
  return stuck > 0 && total > kManyStuck && context_.overhead.IsShort();
}

void Connection::Settle() {
  if (socket_ == nullptr) return;
  memory_.Set(kConnectionBytes + socket_->tls_bytes() + held_back_.capacity());
  if (watches_for_room_ == socket_->wants_to_write()) return;
  watches_for_room_ = !watches_for_room_;
  poller_.WatchForRoom(*this, socket_->descriptor(), watches_for_room_);
}

void Connection::Close() {
  if (socket_ == nullptr) return;
  socket_.reset();
  output_.Clear();
  *context_.stuck_calls -= stuck_calls_;
  --context_.metrics.connections();
}

}  // namespace tensord::transport
