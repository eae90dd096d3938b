// Lets a scheduler hold up the program that a thread is running.

#ifndef TENSORD_CORE_RUNTIME_PACER_H_
#define TENSORD_CORE_RUNTIME_PACER_H_

#include <atomic>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "core/runtime/thread_pool.h"

namespace tensord::inline runtime {

class Budget;
class Context;

// A scheduler derives from it, and makes one on the thread that is about to run
// a task. It has no effect outside a Scope. Only that thread may use it, except
// for turn_is_over and set_turn_is_over.
class Pacer {
 public:
  // While one lives, the thread may wait for other programs in any check for
  // cancellation and in any allocation. So it must hold no mutex there, and
  // wait for no other request. Scopes do not nest.
  class Scope {
   public:
    explicit Scope(const Context& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    std::optional<ThreadPool::Presence> presence_;
  };

  Pacer(const Pacer&) = delete;
  Pacer& operator=(const Pacer&) = delete;

  // The calling thread's, if it has one and is in a Scope.
  static Pacer* Current();

  // Whether KeepPace would ask for another turn.
  bool turn_is_over() const {
    return turn_is_over_.load(std::memory_order_relaxed);
  }
  void KeepPace() {
    if (turn_is_over()) AwaitTurn();
  }

  // Comes before the thread allocates. Fails only if the work is cancelled.
  absl::Status WillAllocate(const Budget& budget, int64_t bytes);
  void HasFreed(int64_t bytes);

 protected:
  Pacer();
  ~Pacer();

  void set_turn_is_over(bool over) {
    turn_is_over_.store(over, std::memory_order_relaxed);
  }

  // That of the Scope. Once it is cancelled, nothing below may go on waiting.
  const Context& context() const { return *context_; }

 private:
  // Returns in a turn that is not over.
  virtual void AwaitTurn() = 0;
  // Returns once the program may hold `bytes`, which is more than it ever has.
  virtual absl::Status AwaitRoom(const Budget& budget, int64_t bytes) = 0;
  virtual void OnEndOfScope() = 0;

  std::atomic<bool> turn_is_over_ = false;
  const Context* context_ = nullptr;
  int64_t held_bytes_ = 0;
  int64_t allowed_bytes_ = 0;
};

}  // namespace tensord::inline runtime

#endif  // TENSORD_CORE_RUNTIME_PACER_H_
