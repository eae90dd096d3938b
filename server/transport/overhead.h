// The memory of connections, calls and messages. It draws on the process's
// budget, as tensors do, and has a reserve beside it, so that a server which is
// full can still be reached and emptied.

#ifndef TENSORD_SERVER_TRANSPORT_OVERHEAD_H_
#define TENSORD_SERVER_TRANSPORT_OVERHEAD_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "core/runtime/budget.h"
#include "server/transport/instant.h"

namespace tensord::transport {

// Thread-safe.
class Overhead {
 public:
  // How far into the reserve each use may go, in MiB. As memory runs out, they
  // are turned away in this order.
  enum class Use {
    kLargeMessage = -16,
    kMessage = 12,
    kStream = 14,
    kConnection = 16,
    kBacklog = 20,  // Reading from a connection that holds much already.
    kCall = 24,
    kReading = 32,
  };
  static constexpr int64_t kReserveBytes = int64_t{32} << 20;

  // Counts for as long as it lives.
  class Hold {
   public:
    Hold() = default;
    Hold(Hold&& other) noexcept
        : overhead_(other.overhead_), bytes_(std::exchange(other.bytes_, 0)) {}
    Hold& operator=(Hold other) noexcept {
      std::swap(overhead_, other.overhead_);
      std::swap(bytes_, other.bytes_);
      return *this;
    }
    ~Hold() { Set(0); }

    int64_t bytes() const { return bytes_; }
    // For memory that is in use already, and so cannot be refused. Only a hold
    // that came from Take or Force can grow.
    void Set(int64_t bytes);
    // Moves `bytes` of it into a hold of their own.
    Hold Split(int64_t bytes) {
      Hold part(overhead_);
      part.bytes_ = bytes;
      bytes_ -= bytes;
      return part;
    }
    void Join(Hold other) { bytes_ += std::exchange(other.bytes_, 0); }

   private:
    friend class Overhead;

    explicit Hold(Overhead* overhead) : overhead_(overhead) {}

    Overhead* overhead_ = nullptr;
    int64_t bytes_ = 0;
  };

  struct Options {
    std::shared_ptr<Budget> process =
        std::make_shared<Budget>("process_memory_limit", int64_t{1} << 40);
    // Runs after `process` has been charged.
    std::function<void()> on_growth = [] {};
    // The room that what can wait should leave for new tensors.
    std::function<int64_t()> owed_to_tensors = [] { return 0; };
  };

  explicit Overhead(Options options) : options_(std::move(options)) {}

  // Empty if there is no room.
  std::optional<Hold> Take(int64_t bytes, Use use);
  // As Hold::Set.
  Hold Force(int64_t bytes);
  bool Allows(Use use) { return Take(0, use).has_value(); }
  bool WouldCrowdTensors(int64_t bytes) const;
  // Whether little is left beside the reserve.
  bool IsTight() const;

  // Whether anything has found the process's budget full just now.
  bool IsShort() const;
  void NoteShortage();

  // What malloc has got back is still resident, so it stays charged until
  // `trim` has returned it to the system.
  void Refund(absl::FunctionRef<void()> trim);
  int64_t refundable() const { return charged_ - used_; }

  int64_t used() const { return used_; }
  const Budget& process() const { return *options_.process; }

 private:
  // What the process's budget can still give.
  int64_t Room() const;
  // Charges until `bytes` are covered, or as nearly as possible.
  void Cover(int64_t bytes);

  const Options options_;
  std::atomic<int64_t> used_ = 0;
  absl::Mutex mutex_;  // For changes to `charged_`.
  std::atomic<int64_t> charged_ = 0;
  std::atomic<Instant> short_until_;
};

}  // namespace tensord::transport

#endif  // TENSORD_SERVER_TRANSPORT_OVERHEAD_H_
