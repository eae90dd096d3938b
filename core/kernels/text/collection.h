// Gives back the text that no element of a string tensor needs any more.
//
// A write only counts the bytes that it leaves behind. Once they are worth a
// pass over the elements, a collection drops the blocks that nothing points
// into, and moves the strings out of those that are sparse. It works in place
// and a part at a time, so it needs little free memory.

#ifndef TENSORD_CORE_KERNELS_TEXT_COLLECTION_H_
#define TENSORD_CORE_KERNELS_TEXT_COLLECTION_H_

#include <cstdint>

#include "core/tensor/tensor.h"

namespace tensord::kernels {

void AddGarbage(const Tensor& strings, int64_t bytes);

// Whether the garbage has passed a quarter of the tensor's memory, or less if
// the budget is short. False for other dtypes.
bool IsCollectionDue(const Tensor& tensor);

// Whether somebody holds the tensor's StringBlocks, which forbids a collection.
bool IsTextPinned(const Tensor& strings);

// Does as much as memory allows, and changes no string. `strings` is row-major,
// nobody else uses its buffer, and the buffer's other elements become invalid.
void CollectText(const Context& context, const Tensor& strings);

// Whether it keeps much more text alive than it shows. False for other dtypes.
bool HoldsSpareText(const Tensor& tensor);

// Lets go of that text, for a tensor that CollectText would take. After an
// error, drop the tensor.
absl::Status DropSpareText(const Context& context, const Tensor& strings);

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_TEXT_COLLECTION_H_
