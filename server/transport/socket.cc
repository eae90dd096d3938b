#include "server/transport/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string_view>

#include "absl/log/check.h"

namespace tensord::transport {
namespace {

using grpc_event_engine::experimental::SliceBuffer;

constexpr size_t kRecordBytes = SSL3_RT_MAX_PLAIN_LENGTH;

// Measured with OpenSSL 3.6.
constexpr int64_t kHandshakeBytes = 96 << 10;
constexpr int64_t kTlsBytes = 22 << 10;
constexpr int64_t kPostQuantumKeyBytes = 7 << 10;
constexpr int64_t kClientCertificateBytes = 6 << 10;
constexpr int64_t kTlsBufferBytes = 17 << 10;

// What stays once the handshake is done.
int64_t StateBytes(SSL& tls) {
  const int group = SSL_get_negotiated_group(&tls);
  const bool classical = group == NID_X25519 || group == NID_X9_62_prime256v1;
  const bool mutual = SSL_get0_peer_certificate(&tls) != nullptr;
  return kTlsBytes + (classical ? 0 : kPostQuantumKeyBytes) +
         (mutual ? kClientCertificateBytes : 0);
}

// A Unix socket refuses these, and needs none.
void SetTcpOption(int descriptor, int option, int value) {
  setsockopt(descriptor, IPPROTO_TCP, option, &value, sizeof(value));
}

Socket::State StateOfErrno() {
  return errno == EAGAIN  ? Socket::State::kBlocked
         : errno == EINTR ? Socket::State::kReady
                          : Socket::State::kEnded;
}

void Drop(SliceBuffer& queue, size_t count) {
  SliceBuffer sent;
  queue.MoveFirstNBytesIntoSliceBuffer(count, sent);
}

}  // namespace

Socket::Socket(int descriptor, SSL_CTX* tls)
    : descriptor_(descriptor),
      tls_(tls == nullptr ? nullptr : SSL_new(tls), SSL_free) {
  SetTcpOption(descriptor, TCP_NODELAY, 1);
  if (tls == nullptr) return;
  CHECK(tls_ != nullptr && SSL_set_fd(tls_.get(), descriptor) == 1);
  tls_state_bytes_ = kHandshakeBytes;
  SSL_set_accept_state(tls_.get());
  SSL_set_read_ahead(tls_.get(), 1);
  // An idle connection then holds no buffer.
  SSL_set_mode(tls_.get(),
               SSL_MODE_RELEASE_BUFFERS | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
}

Socket::~Socket() { close(descriptor_); }

absl::StatusOr<bool> Socket::Handshake() {
  if (tls_ == nullptr) return true;
  wants_to_write_ = false;
  ERR_clear_error();
  const int result = SSL_do_handshake(tls_.get());
  if (result == 1) {
    tls_state_bytes_ = StateBytes(*tls_);
    return true;
  }
  const auto error = ERR_peek_last_error();
  if (Diagnose(result) == State::kBlocked) return false;
  const char* const reason = ERR_reason_error_string(error);
  if (reason == nullptr ||
      ERR_GET_REASON(error) == SSL_R_UNEXPECTED_EOF_WHILE_READING) {
    return absl::CancelledError("the client has left");
  }
  return absl::UnauthenticatedError(reason);
}

Socket::Progress Socket::Read(std::span<char> into) {
  if (tls_ == nullptr) {
    const ssize_t count = recv(descriptor_, into.data(), into.size(), 0);
    if (count <= 0) return {0, count == 0 ? State::kEnded : StateOfErrno()};
    return {static_cast<size_t>(count),
            count < into.size() ? State::kBlocked : State::kReady};
  }
  ERR_clear_error();
  size_t total = 0;
  for (size_t count = 0; total < into.size(); total += count) {
    const int result = SSL_read_ex(tls_.get(), into.data() + total,
                                   into.size() - total, &count);
    if (result != 1) return {total, Diagnose(result)};
  }
  return {total, State::kReady};
}

Socket::Progress Socket::Write(SliceBuffer& queue) {
  // Otherwise each record would be a packet of its own.
  const bool corked = tls_ != nullptr && queue.Length() > kRecordBytes;
  if (corked) SetTcpOption(descriptor_, TCP_CORK, 1);
  Progress total;
  while (queue.Length() > 0 && total.state == State::kReady) {
    const auto [bytes, state] = tls_ ? WriteRecord(queue) : WritePlain(queue);
    Drop(queue, bytes);
    total = {total.bytes + bytes, state};
  }
  if (corked) SetTcpOption(descriptor_, TCP_CORK, 0);
  wants_to_write_ = total.state == State::kBlocked;
  return total;
}

Socket::Progress Socket::WritePlain(SliceBuffer& queue) {
  std::array<iovec, 256> parts;
  const size_t count = std::min(queue.Count(), parts.size());
  for (size_t i = 0; i < count; ++i) {
    parts[i] = {const_cast<uint8_t*>(queue[i].data()), queue[i].size()};
  }
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = count};
  const ssize_t sent = sendmsg(descriptor_, &message, MSG_NOSIGNAL);
  if (sent < 0) return {0, StateOfErrno()};
  return {static_cast<size_t>(sent)};
}

// After a block OpenSSL must be offered the same bytes again, and they are
// still the queue's first.
Socket::Progress Socket::WriteRecord(SliceBuffer& queue) {
  std::array<char, kRecordBytes> gathered;
  std::string_view record = queue[0].as_string_view().substr(0, kRecordBytes);
  if (record.size() < kRecordBytes) {
    size_t size = 0;
    for (size_t i = 0; i < queue.Count() && size < kRecordBytes; ++i) {
      size += queue[i].as_string_view().copy(gathered.data() + size,
                                             kRecordBytes - size);
    }
    record = {gathered.data(), size};
  }
  ERR_clear_error();
  size_t sent = 0;
  const int result =
      SSL_write_ex(tls_.get(), record.data(), record.size(), &sent);
  return result == 1 ? Progress{sent} : Progress{0, Diagnose(result)};
}

Socket::State Socket::Diagnose(int result) {
  const int error = SSL_get_error(tls_.get(), result);
  ERR_clear_error();
  if (error == SSL_ERROR_WANT_WRITE) wants_to_write_ = true;
  return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE
             ? State::kBlocked
             : State::kEnded;
}

int64_t Socket::tls_bytes() const {
  if (tls_ == nullptr) return 0;
  return tls_state_bytes_ +
         kTlsBufferBytes * (SSL_has_pending(tls_.get()) + wants_to_write_);
}

}  // namespace tensord::transport
