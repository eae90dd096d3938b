// Keeps the process's resident memory within 4/3 of the limit for tensors.

#ifndef TENSORD_SERVER_DAEMON_PROCESS_MEMORY_H_
#define TENSORD_SERVER_DAEMON_PROCESS_MEMORY_H_

#include <cstdint>
#include <memory>

#include "absl/time/time.h"
#include "core/runtime/allocator.h"
#include "core/runtime/budget.h"
#include "server/sessions/session_store.h"
#include "server/transport/overhead.h"

namespace tensord::daemon {

// The budget that all others draw on. It leaves out what cannot be charged.
std::shared_ptr<Budget> MakeProcessBudget(int64_t memory_limit, int threads);

// Fits the overhead into the budget of `store`'s process.
transport::Overhead::Options BesideTensors(const sessions::SessionStore& store,
                                           Allocator& allocator);

// Decides when malloc gives freed memory back to the system.
class HeapTrimmer {
 public:
  static constexpr absl::Duration kPause = absl::Milliseconds(250);

  explicit HeapTrimmer(transport::Overhead& overhead);

  // Call it after each pause.
  void Tick();

 private:
  transport::Overhead& overhead_;
  int ticks_ = 0;
};

}  // namespace tensord::daemon

#endif  // TENSORD_SERVER_DAEMON_PROCESS_MEMORY_H_
