// The numbers that name sessions, objects, pieces and files on disk.

#ifndef TENSORD_SERVER_PERSISTENCE_ID_SEQUENCE_H_
#define TENSORD_SERVER_PERSISTENCE_ID_SEQUENCE_H_

#include <algorithm>
#include <atomic>
#include <cstdint>

namespace tensord::persistence {

// They rise, and one process never hands out the same twice.
class IdSequence {
 public:
  // Thread-safe.
  int64_t Next() { return ++last_; }

  // Notes a number that is in use. Only before any other thread has it.
  void Skip(int64_t used) { last_ = std::max(last_.load(), used); }

 private:
  std::atomic<int64_t> last_ = 0;
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_ID_SEQUENCE_H_
