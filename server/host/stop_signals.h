// The signals that ask the server to stop.

#ifndef TENSORD_SERVER_HOST_STOP_SIGNALS_H_
#define TENSORD_SERVER_HOST_STOP_SIGNALS_H_

#include <csignal>
#include <ctime>

#include "absl/time/time.h"

namespace tensord::host {

// Takes SIGTERM and SIGINT. It must exist before any other thread, which then
// inherits the mask and leaves the signals to it.
class StopSignals {
 public:
  StopSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGTERM);
    sigaddset(&signals_, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  // Returns whether one arrived within `timeout`.
  bool Await(absl::Duration timeout) const {
    const timespec wait = absl::ToTimespec(timeout);
    return sigtimedwait(&signals_, nullptr, &wait) > 0;
  }

 private:
  sigset_t signals_{};
};

}  // namespace tensord::host

#endif  // TENSORD_SERVER_HOST_STOP_SIGNALS_H_
