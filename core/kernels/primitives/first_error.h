// Carries an error out of the tasks of a ParallelFor, which return nothing.

#ifndef TENSORD_CORE_KERNELS_PRIMITIVES_FIRST_ERROR_H_
#define TENSORD_CORE_KERNELS_PRIMITIVES_FIRST_ERROR_H_

#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace tensord::kernels {

// Thread-safe.
class FirstError {
 public:
  void Note(const absl::Status& status) {
    if (status.ok()) return;
    const absl::MutexLock lock(mutex_);
    status_.Update(status);
  }

  absl::Status status() const {
    const absl::MutexLock lock(mutex_);
    return status_;
  }

 private:
  mutable absl::Mutex mutex_;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_PRIMITIVES_FIRST_ERROR_H_
