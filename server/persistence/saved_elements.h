// How a tensor's elements are laid out in a dump and in a data directory:
// row-major, and only once where a broadcast repeats them.

#ifndef TENSORD_SERVER_PERSISTENCE_SAVED_ELEMENTS_H_
#define TENSORD_SERVER_PERSISTENCE_SAVED_ELEMENTS_H_

#include <cstdint>

#include "absl/types/span.h"
#include "core/tensor/tensor.h"
#include "dump.pb.h"
#include "server/persistence/difference.h"

namespace tensord::persistence {

// The view of `tensor` whose elements are saved.
Tensor SavedPart(const Tensor& tensor);

// The memory that those take once they are loaded, when no strings share text.
int64_t LoadedBytes(const Tensor& tensor);
// What some strings take of that beyond their elements; 0 for numbers.
int64_t TextBytes(const Tensor& tensor, absl::Span<const ElementRun> runs);

dump::Elements DescribeElements(const Tensor& tensor, bool table_key = false);

// The description of a tensor that is being read back.
class SavedElements {
 public:
  // Fails with DATA_LOSS if `message` describes no tensor.
  static absl::StatusOr<SavedElements> Check(const dump::Elements& message);

  // That of the saved part.
  const TensorType& type() const { return saved_; }
  // Whether the saved part can have so many bytes.
  bool CanHave(int64_t bytes) const;

  // The tensor's type, with no elements.
  Tensor Lost() const;
  // The tensor, from a saved part that has been read and is not shared.
  Tensor From(const Tensor& saved) const;

 private:
  Shape shape_;
  TensorType saved_;
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_SAVED_ELEMENTS_H_
