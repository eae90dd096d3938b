// Between string tensors and the std::strings that tests reckon with.

#ifndef TENSORD_TESTS_CORE_KERNELS_TEXTS_H_
#define TENSORD_TESTS_CORE_KERNELS_TEXTS_H_

#include <string>
#include <string_view>
#include <vector>

#include "core/tensor/strings.h"

namespace tensord::kernels {

using Texts = std::vector<std::string>;

inline Tensor VectorOfTexts(const Context& context, const Texts& texts) {
  const std::vector<std::string_view> views(texts.begin(), texts.end());
  return StringVector(context, views).value();
}

inline Texts TextsOf(const Tensor& strings) {
  Texts texts;
  texts.reserve(strings.count());
  for (int64_t i = 0; i < strings.count(); ++i) {
    texts.emplace_back(StringAt(strings, i).view());
  }
  return texts;
}

}  // namespace tensord::kernels

#endif  // TENSORD_TESTS_CORE_KERNELS_TEXTS_H_
