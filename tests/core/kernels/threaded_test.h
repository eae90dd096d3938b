// A fixture for kernels whose results must not depend on the thread count.

#ifndef TENSORD_TESTS_CORE_KERNELS_THREADED_TEST_H_
#define TENSORD_TESTS_CORE_KERNELS_THREADED_TEST_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/kernels/copy/copy.h"
#include "core/tensor/tensor.h"
#include "gtest/gtest.h"

namespace tensord::kernels {

// The parameter is the number of threads.
class ThreadedTest : public testing::TestWithParam<int> {
 protected:
  template <typename T>
  Tensor TensorOf(const std::vector<T>& elements, ShapeView shape) const {
    Tensor tensor = Tensor::Allocate(context_, kDtypeOf<T>, shape).value();
    std::ranges::copy(elements, tensor.mutable_data<T>());
    return tensor;
  }

  template <typename T>
  Tensor TensorOf(const std::vector<T>& elements) const {
    return TensorOf(elements, {std::ssize(elements)});
  }

  // In row-major order. T need only have the size of an element.
  template <typename T>
  std::vector<T> ElementsOf(const Tensor& tensor) const {
    const Tensor dense = Contiguous(context_, tensor).value();
    return {dense.data<T>(), dense.data<T>() + dense.count()};
  }

  Allocator allocator_;
  ThreadPool pool_{GetParam()};
  Context context_{allocator_,
                   std::make_shared<Budget>("memory_limit", 1 << 30), pool_};
};

inline auto ThreadCounts() { return testing::Values(1, 2, 5); }

}  // namespace tensord::kernels

#endif  // TENSORD_TESTS_CORE_KERNELS_THREADED_TEST_H_
