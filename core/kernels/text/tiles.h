// Reads the operands of an elementwise kernel on strings, a tile at a time.

#ifndef TENSORD_CORE_KERNELS_TEXT_TILES_H_
#define TENSORD_CORE_KERNELS_TEXT_TILES_H_

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/kernels/copy/copy.h"
#include "core/tensor/strings.h"

namespace tensord::kernels {

// Adjacent elements, or with a step of 0, one that stands for all.
template <typename T>
struct ElementTile {
  const T& operator[](int64_t index) const { return first[index * step]; }
  bool uniform() const { return step == 0; }

  const T* first;
  int64_t step;
};

using StringTile = ElementTile<StringElement>;

// For one thread.
template <typename T>
class TileReader {
 public:
  static constexpr int64_t kLength = 512;

  TileReader(const Tensor& operand, ShapeView shape)
      : view_(operand.View(operand.layout().BroadcastTo(shape).Coalesced())),
        uniform_(view_.layout().Unbroadcast().count() == 1) {}

  // At most kLength elements in row-major order, valid until the next call.
  ElementTile<T> Read(int64_t begin, int64_t count) {
    if (uniform_) return {view_.data<T>(), 0};
    if (view_.contiguous()) return {view_.data<T>() + begin, 1};
    CopyRange(view_, begin, count, gathered_.data());
    return {gathered_.data(), 1};
  }

 private:
  const Tensor view_;
  const bool uniform_;
  std::array<T, kLength> gathered_;
};

using StringReader = TileReader<StringElement>;

// Calls visit(begin, count) for tiles that cover [begin, end).
template <typename Visit>
void ForEachTile(int64_t begin, int64_t end, Visit visit) {
  for (; begin < end; begin += StringReader::kLength) {
    visit(begin, std::min(StringReader::kLength, end - begin));
  }
}

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_TEXT_TILES_H_
