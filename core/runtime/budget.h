// Accounts for memory before it is used.

#ifndef TENSORD_CORE_RUNTIME_BUDGET_H_
#define TENSORD_CORE_RUNTIME_BUDGET_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"

namespace tensord::inline runtime {

// Whether a charge may pass the limits by a little: by 1/64 of each, and at
// least 256 KiB. It is for a running program's temporaries, so that a session
// which is full can still be read, and changed in place.
enum class Overdraft { kRefused, kAllowed };

// A limit on bytes, nested in its parent's: a session's inside the server's.
// Thread-safe.
class Budget {
 public:
  // `name` is the limit's name in errors, such as "session_memory_limit".
  Budget(std::string name, int64_t limit,
         std::shared_ptr<Budget> parent = nullptr);

  // Charges this budget and those above it, or none of them (MEMORY_LIMIT).
  absl::Status Charge(int64_t bytes, Overdraft overdraft = Overdraft::kRefused);
  void Refund(int64_t bytes);

  // The innermost of this budget and those above it that has no room for
  // `bytes`, if any.
  const Budget* ShortOf(int64_t bytes) const;
  // Whether charging this budget charges `other`.
  bool IsWithin(const Budget& other) const;

  // MEMORY_LIMIT if `bytes` would not fit even with nothing else in use.
  absl::Status CheckCouldHold(int64_t bytes) const;

  int64_t limit() const { return limit_.load(std::memory_order_relaxed); }
  // What is in use stays, even above the new limit.
  void set_limit(int64_t limit) {
    limit_.store(limit, std::memory_order_relaxed);
  }
  int64_t used() const { return used_.load(std::memory_order_relaxed); }

  // The outermost budget.
  const Budget& root() const { return parent_ ? parent_->root() : *this; }

  // The MEMORY_LIMIT that names this budget.
  absl::Status Refusal(int64_t bytes) const;

 private:
  const std::string name_;
  std::atomic<int64_t> limit_;
  const std::shared_ptr<Budget> parent_;
  std::atomic<int64_t> used_ = 0;
};

}  // namespace tensord::inline runtime

#endif  // TENSORD_CORE_RUNTIME_BUDGET_H_
