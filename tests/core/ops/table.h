// The table of ops. Each op has a row, or one per choice of parameters or
// dtypes, and table_test.cc puts every row through the same checks: in every
// dtype, layout and SIMD target. A new kind of check is a new field here and a
// test there.

#ifndef TENSORD_TESTS_CORE_OPS_TABLE_H_
#define TENSORD_TESTS_CORE_OPS_TABLE_H_

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tests/core/ops/array.h"
#include "tests/core/ops/tolerance.h"

namespace tensord::ops::testing {

// Sets of dtypes, with a bit for each Kind.
enum Dtypes : unsigned {
  kBools = 1,
  kIntegers = 2 | 4,
  kFloats = 8,
  kComplexes = 16,
  kStrings = 32,  // Only for ops on strings alone: see strings_test.cc.
  kBits = kBools | kIntegers,
  kInexact = kFloats | kComplexes,
  kRealNumbers = kIntegers | kFloats,
  kNumbers = kIntegers | kInexact,
  kOrdered = kBits | kFloats,
  kAll = kBools | kNumbers,
};

// From the inputs' dtype to the result's.
using DtypeRule = Dtype (*)(Dtype);
inline Dtype Same(Dtype dtype) { return dtype; }
inline Dtype Boolean(Dtype) { return Dtype::kBool; }

// What a reference is given.
struct Given {
  Dtype dtype;  // The one under test.
  Arrays inputs;

  const Array& operator[](int index) const { return inputs[index]; }
};

using Reference = std::function<Arrays(const Given&)>;

// Pairs of arrays that must be equal, within the row's tolerance.
using Laws = std::vector<std::pair<Array, Array>>;

using Examples = std::vector<std::string>;

struct InputCounts {
  static constexpr int kAnyNumber = -1;

  int least;
  int most;
};

struct Row {
  // As ParseStep reads it.
  std::string step;
  // Those that no row of this step takes must give DTYPE_UNSUPPORTED.
  Dtypes takes;
  // Each describes the step's inputs, as MakeArrays reads them.
  Examples examples;
  Reference reference;
  Tolerance tolerance;
  // By default exactly as many as the first example has.
  std::optional<InputCounts> input_counts;
  // Makes the drawn inputs fit for the op: sorted, say, or invertible.
  std::function<void(Arrays&)> prepare;
  // For results that are not unique, of which the reference gives only types.
  std::function<Laws(const Given&, const Arrays& results)> laws;

  bool Takes(Dtype dtype) const {
    return (takes >> static_cast<int>(KindOf(dtype)) & 1) != 0;
  }
};

using Rows = std::vector<Row>;

Rows ElementwiseRows();
Rows ReductionRows();
Rows CreationRows();
Rows ShapeRows();
Rows IndexingRows();
Rows OrderRows();
Rows ProductRows();
Rows LinalgRows();
Rows FftRows();
Rows NeuralNetworkRows();
Rows StringRows();

inline Rows AllRows() {
  Rows rows;
  for (const Rows& family :
       {ElementwiseRows(), ReductionRows(), CreationRows(), ShapeRows(),
        IndexingRows(), OrderRows(), ProductRows(), LinalgRows(), FftRows(),
        NeuralNetworkRows(), StringRows()}) {
    rows.insert(rows.end(), family.begin(), family.end());
  }
  return rows;
}

// AllOpNames, less those that act on the program, not on their inputs alone.
std::vector<std::string> OpsInTable();
const Rows& RowsOf(const std::string& op);

}  // namespace tensord::ops::testing

#endif  // TENSORD_TESTS_CORE_OPS_TABLE_H_
