// Holds each op's batch rule to its word, on the examples of the op's rows.

#include <set>
#include <string>
#include <vector>

#include "core/ops/registry.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/ops/examples.h"
#include "tests/core/ops/runner.h"
#include "tests/core/ops/table.h"

namespace tensord::ops::testing {
namespace {

TensorType TypeOf(const Array& array) {
  return {array.dtype, Shape(array.shape.begin(), array.shape.end())};
}

// Rows of `x` in another number and order, as other callers might have brought.
Array Picked(const Array& x, const Ints& rows) {
  Ints shape = x.shape;
  shape[0] = std::ssize(rows);
  return Gather(x, shape, [&](Ints index) {
    index[0] = rows[index[0]];
    return index;
  });
}

// One example, with the inputs whose bit is set in `batched`.
class BatchTrial {
 public:
  BatchTrial(const v1::Step& step, const Arrays& inputs, unsigned batched,
             int result_count)
      : step_(step),
        inputs_(inputs),
        batched_(batched),
        result_count_(result_count) {}

  // Returns whether the rule accepted it.
  bool Run(Tolerance tolerance) {
    std::vector<Batch::Input> types;
    std::set<int64_t> extents;
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      types.push_back({TypeOf(inputs_[i]), IsBatched(i)});
      if (IsBatched(i))
        extents.insert(inputs_[i].rank() ? inputs_[i].extent(0) : 0);
    }
    const int64_t last = *extents.begin() - 1;
    if (extents.size() > 1 || last < 0) return false;
    const Arrays whole = Compute(inputs_);
    if (whole.empty() || !KeepsRowsApart(step_, Batch(types, TypeOf(whole[0]))))
      return false;
    for (const Ints& rows : {Ints{last}, Ints{last, 0, last, last / 2, 0}}) {
      Arrays some = inputs_;
      for (int i = 0; i < std::ssize(some); ++i) {
        if (IsBatched(i)) some[i] = Picked(some[i], rows);
      }
      const Arrays results = Compute(some);
      for (size_t i = 0; i < results.size(); ++i) {
        EXPECT_EQ(Difference(results[i], Picked(whole[i], rows), tolerance),
                  "");
      }
    }
    return true;
  }

 private:
  bool IsBatched(int input) const { return (batched_ >> input & 1) != 0; }

  Arrays Compute(const Arrays& inputs) {
    const auto results = runner_.Run(OneStep(step_, inputs, result_count_),
                                     runner_.Place(inputs));
    EXPECT_EQ(results.status(), absl::OkStatus());
    Arrays arrays;
    for (const Tensor& result : results.value_or(std::vector<Tensor>()))
      arrays.push_back(ToArray(result));
    return arrays;
  }

  const v1::Step& step_;
  const Arrays& inputs_;
  const unsigned batched_;
  const int result_count_;
  Runner runner_;
};

bool AcceptsAnExample(const Row& row) {
  Dtype dtype = Dtype::kF64;
  for (const DtypeFacts& facts : kDtypes) {
    if (!row.Takes(dtype)) dtype = facts.dtype;
  }
  const v1::Step step = ParseStep(row.step, dtype);
  bool accepted = false;
  for (const std::string& example : row.examples) {
    Given given{dtype, MakeArrays(example, dtype)};
    if (given.inputs.size() > 5) continue;
    if (row.prepare) row.prepare(given.inputs);
    const int results = std::ssize(row.reference(given));
    for (unsigned batched = 1; batched >> given.inputs.size() == 0; ++batched) {
      SCOPED_TRACE(
          absl::StrCat(row.step, " of ", example, ", batched: ", batched));
      accepted |=
          BatchTrial(step, given.inputs, batched, results).Run(row.tolerance);
    }
  }
  return accepted;
}

TEST(BatchTest, RowsThatARuleKeepsApartDoNotDependOnEachOther) {
  std::set<std::string> ops, accepted;
  for (const Row& row : AllRows()) {
    const std::string op(v1::Step::descriptor()
                             ->FindFieldByNumber(ParseStep(row.step).op_case())
                             ->name());
    ops.insert(op);
    if (AcceptsAnExample(row)) accepted.insert(op);
  }
  std::erase_if(ops, [&](const auto& op) { return accepted.contains(op); });
  EXPECT_THAT(ops,
              ::testing::UnorderedElementsAre(
                  "allclose", "append", "arange", "bincount", "eye",
                  "fft_frequencies", "linspace", "loss", "meshgrid", "nonzero",
                  "random", "reshape", "rfft_frequencies", "scatter_add",
                  "scatter_max", "scatter_min", "size", "unique", "write"))
      << "these are the ops without a rule";
}

}  // namespace
}  // namespace tensord::ops::testing
