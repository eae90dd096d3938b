// How a tensor's elements are laid out in a dump and in a data directory:
// row-major, and only once where a broadcast repeats them.

#ifndef TENSORD_SERVER_PERSISTENCE_SAVED_ELEMENTS_H_
#define TENSORD_SERVER_PERSISTENCE_SAVED_ELEMENTS_H_

#include <cstdint>

#include "absl/types/span.h"
#include "core/tensor/tensor.h"
#include "dump.pb.h"

namespace tensord::persistence {

// The view of `tensor` whose elements are saved, and its size.
Tensor SavedPart(const Tensor& tensor);
int64_t SavedBytes(const Tensor& tensor);

dump::Elements DescribeElements(const Tensor& tensor);

// A tensor that is being read back.
class SavedElements {
 public:
  // Fails with DATA_LOSS if `message` describes no tensor.
  static absl::StatusOr<SavedElements> Check(const dump::Elements& message);

  // The tensor's type, with no elements.
  Tensor Lost() const;
  int64_t bytes() const { return saved_.bytes(); }

  absl::Status Allocate(const Context& context);
  // Where the saved bytes go, once it is allocated.
  absl::Span<char> room() const;
  // The tensor, once they are all there.
  Tensor Finish() &&;

 private:
  Shape shape_;
  TensorType saved_;
  Tensor tensor_;
};

}  // namespace tensord::persistence

#endif  // TENSORD_SERVER_PERSISTENCE_SAVED_ELEMENTS_H_
