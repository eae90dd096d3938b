// What a durable session knows of the size of each tensor that it has saved, so
// that a patch need not measure the whole tensor again.

#ifndef TENSORD_SERVER_PERSISTENCE_SAVED_SIZE_H_
#define TENSORD_SERVER_PERSISTENCE_SAVED_SIZE_H_

#include <cstdint>

namespace tensord::persistence {

struct SavedSize {
  // The memory that loading it takes, which the budget of saved bytes counts.
  int64_t loaded_bytes = 0;
  // Of its object. For numbers the two are the same.
  int64_t object_bytes = 0;
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_SAVED_SIZE_H_
