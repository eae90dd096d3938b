// A chore that is done over and over, on a thread of its own.

#ifndef TENSORD_SERVER_HOST_REPEATER_H_
#define TENSORD_SERVER_HOST_REPEATER_H_

#include <functional>
#include <thread>
#include <utility>

#include "absl/synchronization/notification.h"
#include "absl/time/time.h"

namespace tensord::host {

class Repeater {
 public:
  // Does `chore` after each `pause`.
  Repeater(absl::Duration pause, std::function<void()> chore)
      : thread_([this, pause, chore = std::move(chore)] {
          while (!stop_.WaitForNotificationWithTimeout(pause)) chore();
        }) {}

  // Waits for a chore that is under way.
  ~Repeater() {
    stop_.Notify();
    thread_.join();
  }

 private:
  absl::Notification stop_;
  std::thread thread_;
};

}  // namespace tensord::host

#endif  // TENSORD_SERVER_HOST_REPEATER_H_
