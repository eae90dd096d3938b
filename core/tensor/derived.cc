#include "core/tensor/derived.h"

#include <cstdint>
#include <limits>

namespace tensord::inline tensor {
namespace {

// From the view's first byte in memory to its last.
ByteRange SpanOf(const Tensor& view) {
  const auto [begin, end] = view.layout().Span();
  return {begin * SizeOf(view.dtype()), end * SizeOf(view.dtype())};
}

}  // namespace

DerivedCache::Key DerivedKey(std::type_index kind, const Tensor& view,
                             ShapeView variant, bool any_rows) {
  const auto& [shape, strides, offset] = view.layout();
  DerivedCache::Key key = {
      .kind = kind,
      .depends_on = any_rows ? ByteRange{0, std::numeric_limits<int64_t>::max()}
                             : SpanOf(view),
      .numbers = {static_cast<int64_t>(view.dtype()), view.rank(), offset}};
  for (const ShapeView numbers : {ShapeView(shape).subspan(any_rows ? 1 : 0),
                                  ShapeView(strides), variant}) {
    key.numbers.insert(key.numbers.end(), numbers.begin(), numbers.end());
  }
  return key;
}

}  // namespace tensord::inline tensor
