// Holds a worker, so that a test decides what is queued behind it.

#ifndef TENSORD_TESTS_SERVER_BLOCKER_H_
#define TENSORD_TESTS_SERVER_BLOCKER_H_

#include <memory>

#include "absl/synchronization/notification.h"
#include "server/scheduler/work_queue.h"

namespace tensord::scheduler {

// Occupies a worker for as long as it lives.
class Blocker {
 public:
  explicit Blocker(const WorkQueue::Ticket& ticket) {
    ticket.Submit([state = state_] {
      state->started.Notify();
      state->released.WaitForNotification();
    });
    state_->started.WaitForNotification();
  }
  ~Blocker() { state_->released.Notify(); }

 private:
  struct State {
    absl::Notification started;
    absl::Notification released;
  };
  const std::shared_ptr<State> state_ = std::make_shared<State>();
};

}  // namespace tensord::scheduler

#endif  // TENSORD_TESTS_SERVER_BLOCKER_H_
