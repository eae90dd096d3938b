// The rows of products and linear algebra. A decomposition that is not unique
// is checked by the laws that define it.

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "absl/strings/str_cat.h"
#include "tests/core/ops/table.h"

namespace tensord::ops::testing {
namespace {

using G = const Given&;
using I = const Ints&;
using A = const Array&;

constexpr Tolerance kWellConditioned = {128, Tolerance::kLargestElement};

Array Conjugate(Array x) {
  for (Number& value : x.values) value = std::conj(value);
  return x;
}

// An op that does what `equation` says.
Row Contracts(const char* step, const char* equation,
              const Examples& examples) {
  return {step, kNumbers, examples,
          [=](G x) { return Einsum(x.dtype, equation, x.inputs); }, kAnyZero};
}

Row EinsumRow(const char* subscripts, const char* equation,
              const Examples& examples) {
  Row row = Contracts("", equation, examples);
  row.step = absl::StrCat("einsum { subscripts: '", subscripts, "' }");
  return row;
}

Array Cross(G x, int axis) {
  return Tabulate(x.dtype, CommonShape(x.inputs), [&](I i) {
    Ints next = i;
    Ints last = i;
    next.end()[axis] = (i.end()[axis] + 1) % 3;
    last.end()[axis] = (i.end()[axis] + 2) % 3;
    const Number minus = Multiply(x.dtype, x[0].at(last), x[1].at(next));
    return Add(x.dtype, Multiply(x.dtype, x[0].at(next), x[1].at(last)),
               Multiply(x.dtype, minus, -1));
  });
}

Array Trace(Dtype dtype, A x, int64_t offset) {
  const Array diagonal =
      Tabulate(dtype, {x.extent(-2), x.extent(-1)},
               [&](I i) { return Truth(i[1] - i[0] == offset); });
  return Einsum(dtype, x.rank() == 2 ? "ij,ij->" : "bij,ij->b", {x, diagonal});
}

// One matrix ------------------------------------------------------------------

Array Identity(Dtype dtype, int64_t n) {
  return Tabulate(dtype, {n, n}, [](I i) { return Truth(i[0] == i[1]); });
}

Array Adjoint(A x) { return Conjugate(Permuted(x, {1, 0})); }

Array Times(A a, A b) { return Einsum(a.dtype, "ij,jk->ik", {a, b}); }

Array Scalar(Dtype dtype, Number value) { return {dtype, {}, {value}}; }

Array As(Dtype dtype, Array x) {
  x.dtype = dtype;
  return x;
}

Array AsNumbers(A x) {
  return x.dtype == Dtype::kBool ? As(Dtype::kF64, x) : x;
}

// From the lower triangle.
Array Hermitian(A x) {
  return Tabulate(x.dtype, x.shape, [&](I i) -> Number {
    if (i[0] == i[1]) return x.at(i).real();
    return i[0] > i[1] ? x.at(i) : std::conj(x.at({i[1], i[0]}));
  });
}

// Gauss-Jordan elimination. Turns `b` into the solution, and returns det(a).
Number Eliminate(Array a, Array& b) {
  const int64_t n = a.shape[0];
  Number determinant = 1;
  for (int64_t k = 0; k < n; ++k) {
    int64_t best = k;
    for (int64_t i = k; i < n; ++i) {
      if (std::abs(a.at({i, k})) > std::abs(a.at({best, k}))) best = i;
    }
    const Number pivot = a.at({best, k});
    if (pivot == Number()) return 0;
    determinant *= best == k ? pivot : -pivot;
    const auto swapped = [&](int64_t i) {
      return i == k ? best : i == best ? k : i;
    };
    const auto eliminated = [&](A m) {
      return Tabulate(m.dtype, m.shape, [&](I i) {
        const Number scaled = m.at({best, i[1]}) / pivot;
        if (i[0] == k) return scaled;
        return m.at({swapped(i[0]), i[1]}) - a.at({swapped(i[0]), k}) * scaled;
      });
    };
    b = eliminated(b);
    a = eliminated(a);
  }
  return determinant;
}

Number Determinant(A a) {
  Array none{a.dtype, {a.shape[0], 0}};
  return Eliminate(a, none);
}

Array Solve(A a, Array b) {
  Eliminate(a, b);
  return b;
}

Array Inverse(A a) { return Solve(a, Identity(a.dtype, a.shape[0])); }

Array Power(A a, int n) {
  return n == 0 ? Identity(a.dtype, a.shape[0]) : Times(Power(a, n - 1), a);
}

// Of a matrix of full rank.
Array PseudoInverse(A a) {
  if (a.shape[0] < a.shape[1]) return Adjoint(PseudoInverse(Adjoint(a)));
  return Solve(Times(Adjoint(a), a), Adjoint(a));
}

Array Cholesky(A a) {
  Array l{a.dtype, a.shape, Numbers(a.values.size())};
  ForEachIndex(a.shape, [&](I i) {
    if (i[1] > i[0]) return;
    Number rest = a.at(i);
    for (int64_t k = 0; k < i[1]; ++k) {
      rest -= l.at({i[0], k}) * std::conj(l.at({i[1], k}));
    }
    l.values[l.PositionOf(i)] =
        i[0] == i[1] ? std::sqrt(rest.real()) : rest / l.at({i[1], i[1]});
  });
  return l;
}

// One-sided Jacobi: rotates pairs of rows until all are orthogonal.
Array SingularValues(Array a) {
  if (a.shape[0] > a.shape[1]) a = Adjoint(a);
  const int64_t rows = a.shape[0];
  const int64_t n = a.shape[1];
  const auto dot = [&](int64_t p, int64_t q) {
    Number sum = 0;
    for (int64_t k = 0; k < n; ++k) {
      sum += a.values[p * n + k] * std::conj(a.values[q * n + k]);
    }
    return sum;
  };
  ForEachIndex({/*sweeps*/ 10, rows, rows}, [&](I i) {
    const int64_t p = i[1];
    const int64_t q = i[2];
    const Number overlap = p < q ? dot(p, q) : 0;
    if (overlap == Number()) return;
    const Real angle =
        std::atan(2 * std::abs(overlap) / (dot(p, p) - dot(q, q)).real()) / 2;
    for (int64_t k = 0; k < n; ++k) {
      const Number u = a.values[p * n + k];
      const Number v = a.values[q * n + k] * overlap / std::abs(overlap);
      a.values[p * n + k] = std::cos(angle) * u + std::sin(angle) * v;
      a.values[q * n + k] = std::cos(angle) * v - std::sin(angle) * u;
    }
  });
  Array values = Tabulate(RealDtype(a.dtype), {rows}, [&](I i) {
    return std::sqrt(dot(i[0], i[0]).real());
  });
  std::ranges::sort(values.values, {}, [](Number x) { return -x.real(); });
  return values;
}

// The eigenvalues of a Hermitian matrix, shifted to be positive, are its
// singular values.
Array HermitianEigenvalues(A a) {
  static constexpr Real kShift = 64;
  Array values =
      SingularValues(Map(a.dtype, {Hermitian(a), Identity(a.dtype, a.shape[0])},
                         [](const Number* e) { return e[0] + kShift * e[1]; }));
  for (Number& value : values.values) value -= kShift;
  std::ranges::reverse(values.values);
  return values;
}

Array Magnitudes(A x) {
  return Map(RealDtype(x.dtype), x,
             [](const Number* e) { return std::abs(*e); });
}

Array Extreme(A vector, bool largest) {
  const auto [low, high] =
      std::ranges::minmax(vector.values, {}, [](Number x) { return x.real(); });
  return Scalar(vector.dtype, largest ? high : low);
}

Array Sums(const char* equation, A x) { return Einsum(x.dtype, equation, x); }

Dtype ComplexDtype(Dtype dtype) {
  return RealDtype(dtype) == Dtype::kF64 ? Dtype::kC128 : Dtype::kC64;
}

std::pair<Array, Array> Orthonormal(A columns) {
  return {Times(Adjoint(columns), columns),
          Identity(columns.dtype, columns.shape[1])};
}

std::pair<Array, Array> Eigenpairs(A a, A values, A vectors) {
  return {Einsum(vectors.dtype, "ij,j->ij", {vectors, values}),
          Times(As(vectors.dtype, a), vectors)};
}

// The sums of the first n powers of n numbers determine them.
Laws EigenvalueLaws(G x, const Arrays& y) {
  Laws laws;
  const Dtype dtype = y[0].dtype;
  const auto scaled = [&](A m) {
    return Map(dtype, m, [](const Number* e) { return *e / Real{8}; });
  };
  Array powers = scaled(y[0]);
  for (int k = 1; k <= x[0].shape[0]; ++k) {
    laws.emplace_back(Sums("i->", powers),
                      Trace(dtype, Power(scaled(x[0]), k), 0));
    powers = Einsum(dtype, "i,i->i", {powers, scaled(y[0])});
  }
  return laws;
}

Laws EigLaws(G x, const Arrays& y) {
  Laws laws = EigenvalueLaws(x, y);
  laws.push_back(Eigenpairs(x[0], y[0], y[1]));
  const auto [products, identity] = Orthonormal(y[1]);
  laws.emplace_back(Sums("ii->i", products), Sums("ii->i", identity));
  return laws;
}

Laws QrLaws(G x, const Arrays& y) {
  const Array upper = Tabulate(y[1].dtype, y[1].shape, [&](I i) {
    return i[0] > i[1] ? 0 : y[1].at(i);
  });
  return {{Times(y[0], y[1]), x[0]}, Orthonormal(y[0]), {y[1], upper}};
}

Laws SvdLaws(G x, const Arrays& y) {
  const Array s = Tabulate(x.dtype, {y[0].shape[1], y[2].shape[0]}, [&](I i) {
    return i[0] == i[1] ? y[1].at({i[0]}) : 0;
  });
  return {{Times(Times(y[0], s), y[2]), x[0]},
          Orthonormal(y[0]),
          Orthonormal(Adjoint(y[2]))};
}

// Batches ---------------------------------------------------------------------

// The `index`th of the arrays of `rank` in the last axes.
Array Member(A batch, int rank, int64_t index) {
  Array member{batch.dtype, Ints(batch.shape.end() - rank, batch.shape.end())};
  const int64_t count = Count(member.shape);
  const auto first = batch.values.begin() + index * count;
  member.values.assign(first, first + count);
  return member;
}

Ints BatchShape(A x) { return {x.shape.begin(), x.shape.end() - 2}; }

using OfMatrix = std::function<Arrays(A)>;

Arrays EachMatrix(A x, const OfMatrix& function) {
  const Ints batch = BatchShape(x);
  Arrays results;
  // An empty batch still needs the types of one matrix's results.
  for (const int64_t index : Iota(std::max<int64_t>(Count(batch), 1))) {
    const Arrays parts =
        function(Count(batch) == 0 ? Identity(x.dtype, x.extent(-1))
                                   : Member(x, 2, index));
    for (size_t k = 0; k < parts.size(); ++k) {
      if (index == 0) {
        results.push_back({parts[k].dtype, batch});
        results[k].shape.insert(results[k].shape.end(), parts[k].shape.begin(),
                                parts[k].shape.end());
      }
      if (Count(batch) == 0) continue;
      results[k].values.insert(results[k].values.end(), parts[k].values.begin(),
                               parts[k].values.end());
    }
  }
  return results;
}

// Makes the first input well conditioned, and positive definite if Hermitian.
void StrengthenDiagonal(Arrays& inputs) {
  Array& x = inputs[0];
  x = Tabulate(x.dtype, x.shape, [&](I i) {
    const bool diagonal = i.back() == i[i.size() - 2];
    if (x.dtype == Dtype::kBool) return Truth(diagonal);
    return x.at(i) + Real{diagonal ? 32.0 : 0.0};
  });
}

void MakePositiveDefinite(Arrays& inputs) {
  StrengthenDiagonal(inputs);
  inputs[0] = EachMatrix(inputs[0], Hermitian)[0];
}

// Integers are taken as f64.
Row OfMatrices(const std::string& step, const Examples& examples,
               const OfMatrix& function, void (*prepare)(Arrays&) = nullptr) {
  return {
      step,
      kAll,
      examples,
      [=](G x) { return EachMatrix(As(MeanDtype(x.dtype), x[0]), function); },
      kWellConditioned,
      std::nullopt,
      prepare};
}

Row WithLaws(Row row, Laws (*of_matrix)(G, const Arrays&)) {
  row.laws = [=](G x, const Arrays& results) {
    const Dtype dtype = MeanDtype(x.dtype);
    Laws laws;
    for (const int64_t index : Iota(Count(BatchShape(x[0])))) {
      Arrays members;
      for (A y : results) {
        members.push_back(Member(y, y.rank() - x[0].rank() + 2, index));
      }
      const Laws more =
          of_matrix({dtype, As(dtype, Member(x[0], 2, index))}, members);
      laws.insert(laws.end(), more.begin(), more.end());
    }
    return laws;
  };
  return row;
}

Row WithRtol(Row row) {
  row.input_counts = {1, 2};
  return row;
}

std::string Linalg(const char* function) {
  return absl::StrCat("linalg { function: FUNCTION_", function, " }");
}

std::string MatrixNorm(const char* order) {
  return absl::StrCat("matrix_norm { ord: ORDER_", order, " }");
}

Array SolveBatch(G x) {
  const Dtype dtype = MeanDtype(x.dtype);
  const Array inverses = EachMatrix(As(dtype, x[0]), Inverse)[0];
  const std::string a = x[0].rank() == 2 ? "ij" : "bij";
  const std::string b = std::array{"j", "jk", "bjk"}[x[1].rank() - 1];
  const bool batched = x[0].rank() == 3 || x[1].rank() == 3;
  return Einsum(dtype,
                absl::StrCat(a, ",", b, "->", batched ? "bi" : "i",
                             x[1].rank() > 1 ? "k" : ""),
                {inverses, x[1]});
}

}  // namespace

Rows ProductRows() {
  // clang-format off
  return {
    Contracts("matmul {}", "ij,jk->ik", {"T[3,5]:small T[5,7]:small", "T[19,67]:small T[67,35]:small", "T[1,1031]:small T[1031,2]:small", "T[9,1]:small T[1,9]:small", "T[5,9]:spiked T[9,7]:spiked", "T[3,0] T[0,5]", "T[0,3] T[3,5]"}),
    Contracts("matmul {}", "ij,j->i", {"T[37,67]:small T[67]:small", "T[9,5]:spiked T[5]:spiked", "T[3,0] T[0]"}),
    Contracts("matmul {}", "j,jk->k", {"T[37]:small T[37,67]:small", "T[5]:spiked T[5,9]:spiked"}),
    Contracts("matmul {}", "j,j->", {"T[1031]:small T[1031]:small", "T[0] T[0]"}),
    Contracts("matmul {}", "bij,jk->bik", {"T[2,3,5]:small T[5,7]:small", "T[0,3,5] T[5,7]"}),
    Contracts("matmul {}", "j,bjk->bk", {"T[5]:small T[2,5,7]:small"}),
    Contracts("matmul {}", "abij,bjk->abik", {"T[2,1,3,5]:small T[4,5,7]:small", "T[2,3,9,17]:small T[3,17,11]:small"}),
    Contracts("matmul { dtype: DTYPE_UNSPECIFIED }", "ij,jk->ik", {"T[3,5]:small bool[5,7]"}),
    {"matmul { dtype: $T }", kNumbers, {"u8[2,2]=1,2,3,4 u8[2,1]=5,6"}, [](G x) { return Einsum(x.dtype, "ij,jk->ik", x.inputs); }, kAnyZero},
    {"matmul { dtype: DTYPE_I32 }", kAll, {"i8[19,67] i8[67,35]", "u8[19,67] i8[67,35]", "u8[3,67] u8[67,5]", "i16[3,67] i16[67,5]"}, [](G x) { return Einsum(Dtype::kI32, "ij,jk->ik", x.inputs); }},
    EinsumRow("bij,bjk->bik", "bij,bjk->bik", {"T[2,3,5]:small T[2,5,7]:small", "T[1,3,5]:small T[2,5,7]:small", "T[2,3,0] T[2,0,7]"}),
    EinsumRow("kj,ji", "kj,ji->ik", {"T[3,5]:small T[5,7]:small"}),
    EinsumRow("...j, j... -> ...", "abj,jb->ab", {"T[2,3,5]:small T[5,3]:small"}),
    EinsumRow("i,ij,j->", "i,ij,j->", {"T[3]:0..2 T[3,5]:0..2 T[5]:0..2"}),
    EinsumRow("iij,k->ki", "iij,k->ki", {"T[3,3,5]:0..3 T[2]:0..3"}),
    EinsumRow(",i->i", ",i->i", {"T[]:small T[1031]:small"}),
    Contracts("tensordot {}", "aij,ijb->ab", {"T[2,3,5]:small T[3,5,7]:small", "T[2,0,5] T[0,5,7]"}),
    Contracts("tensordot { axes: 0 }", "ab,c->abc", {"T[2,3]:small T[5]:small"}),
    Contracts("tensordot { x1_axes: [0, -1] x2_axes: [2, 0] }", "iaj,jbi->ab", {"T[2,3,5]:small T[5,7,2]:small"}),
    {"vecdot {}", kNumbers, {"T[3,1031]:small T[3,1031]:small", "T[1,5]:small T[3,5]:small", "T[3,0] T[3,0]"}, [](G x) { return Einsum(x.dtype, "bi,bi->b", {Conjugate(x[0]), x[1]}); }, kAnyZero},
    {"vecdot { axis: -2 }", kNumbers, {"T[2,5,7]:small T[5,1]:small"}, [](G x) { return Einsum(x.dtype, "aib,ib->ab", {Conjugate(x[0]), x[1]}); }, kAnyZero},
    Contracts("outer {}", "i,j->ij", {"T[3]:spiked T[67]:spiked", "T[0] T[3]"}),
    {"cross {}", kNumbers, {"T[3]:-4..4 T[3]:-4..4", "T[5,1,3]:-4..4 T[7,3]:-4..4", "T[0,3] T[3]"}, [](G x) { return Cross(x, -1); }, kAnyZero},
    {"cross { axis: -2 }", kNumbers, {"T[2,3,5]:-4..4 T[3,5]:-4..4"}, [](G x) { return Cross(x, -2); }, kAnyZero},
    {"trace {}", kAll, {"T[2,3,5]:small", "T[37,37]:small", "T[0,3]"}, [](G x) { return Trace(AccumulatorDtype(x.dtype), x[0], 0); }, kAnyZero},
    {"trace { offset: @-1 dtype: $T }", kNumbers, {"T[5,3]:small", "u8[2,3,3]:small"}, [](G x) { return Trace(x.dtype, x[0], -1); }, kAnyZero},
  };
  // clang-format on
}

Rows LinalgRows() {
  const Examples square = {"T[5,5]:small", "T[2,3,3,3]:small", "T[1,1]:small",
                           "T[0,0]", "T[0,3,3]"};
  const Examples filled = {"T[5,3]:small", "T[2,3,3,4]:small", "T[1,1]:small",
                           "T[0,3,3]"};
  Examples any = filled;
  any.insert(any.end(), {"T[3,0]", "T[0,3]"});
  const auto least = [](A a) { return std::min(a.shape[0], a.shape[1]); };
  // clang-format off
  return {
    OfMatrices(Linalg("CHOLESKY"), square, Cholesky, MakePositiveDefinite),
    OfMatrices(Linalg("CHOLESKY upper: true"), square, [](A a) { return Adjoint(Cholesky(a)); }, MakePositiveDefinite),
    OfMatrices(Linalg("DET"), {"T[2,9,3,3]:small", "T[2,2]=1,1,1,1", "T[0,0]", "T[0,3,3]"}, [](A a) { return Scalar(a.dtype, Determinant(a)); }),
    OfMatrices(Linalg("SLOGDET"), square, [](A a) { const Number d = Determinant(a); return Arrays{Scalar(a.dtype, d / std::abs(d)), Scalar(RealDtype(a.dtype), std::log(std::abs(d)))}; }, StrengthenDiagonal),
    OfMatrices(Linalg("SLOGDET"), {"T[2,2]=0,1,1,0", "T[2,2]=1,1,1,1"}, [](A a) { const Number d = Determinant(a); return Arrays{Scalar(a.dtype, d), Scalar(RealDtype(a.dtype), std::log(std::abs(d)))}; }),
    WithLaws(OfMatrices(Linalg("EIG"), square, [](A a) { return Arrays{{ComplexDtype(a.dtype), {a.shape[0]}}, {ComplexDtype(a.dtype), a.shape}}; }), EigLaws),
    WithLaws(OfMatrices(Linalg("EIGVALS"), square, [](A a) { return Array{ComplexDtype(a.dtype), {a.shape[0]}}; }), EigenvalueLaws),
    WithLaws(OfMatrices(Linalg("EIGH"), square, [](A a) { return Arrays{HermitianEigenvalues(a), {a.dtype, a.shape}}; }), [](G x, const Arrays& y) { return Laws{Eigenpairs(Hermitian(x[0]), y[0], y[1]), Orthonormal(y[1])}; }),
    OfMatrices(Linalg("EIGVALSH"), square, HermitianEigenvalues),
    OfMatrices(Linalg("INV"), square, Inverse, StrengthenDiagonal),
    OfMatrices(Linalg("INV"), {"T[3,3]=0,1,1,1,0,1,1,1,0"}, Inverse),
    WithRtol(OfMatrices(Linalg("PINV"), any, PseudoInverse, StrengthenDiagonal)),
    WithRtol(OfMatrices(Linalg("PINV"), {"T[2,2]=1,1,1,1"}, [](A a) { return Array{a.dtype, a.shape, Numbers(4, 0.25)}; })),
    WithRtol(OfMatrices(Linalg("MATRIX_RANK"), any, [=](A a) { return Scalar(Dtype::kI64, static_cast<Real>(least(a))); }, StrengthenDiagonal)),
    WithRtol(OfMatrices(Linalg("MATRIX_RANK"), {"T[2,3]=1,0,1,1,0,1", "T[2,2]=1,1,0,1 0.5"}, [](A) { return Scalar(Dtype::kI64, 1); })),
    {Linalg("MATRIX_POWER n: @5"), kAll, {"T[2,3,3]:0..1", "T[0,0]"}, [](G x) { return EachMatrix(AsNumbers(x[0]), [](A a) { return Power(a, 5); }); }, kAnyZero},
    {Linalg("MATRIX_POWER n: @0"), kAll, square, [](G x) { return EachMatrix(AsNumbers(x[0]), [](A a) { return Power(a, 0); }); }, kAnyZero},
    OfMatrices(Linalg("MATRIX_POWER n: @-2"), {"T[3,3]=0,1,1,1,0,1,1,1,0"}, [](A a) { return Power(Inverse(a), 2); }),
    WithLaws(OfMatrices(Linalg("QR"), any, [=](A a) { return Arrays{{a.dtype, {a.shape[0], least(a)}}, {a.dtype, {least(a), a.shape[1]}}}; }), QrLaws),
    WithLaws(OfMatrices(Linalg("QR mode: MODE_COMPLETE"), any, [](A a) { return Arrays{{a.dtype, {a.shape[0], a.shape[0]}}, {a.dtype, a.shape}}; }), QrLaws),
    {Linalg("SOLVE"), kAll, {"T[5,5]:small T[5,3]:small", "T[2,3,3]:small T[3]:small", "T[3,3]:small T[2,3,4]:small", "T[1,3,3]:small T[2,3,1]:small", "T[0,0] T[0,2]", "T[3,3]:small T[3,0]"}, SolveBatch, kWellConditioned, std::nullopt, StrengthenDiagonal},
    WithLaws(OfMatrices(Linalg("SVD"), any, [](A a) { return Arrays{{a.dtype, {a.shape[0], a.shape[0]}}, SingularValues(a), {a.dtype, {a.shape[1], a.shape[1]}}}; }), SvdLaws),
    WithLaws(OfMatrices(Linalg("SVD full_matrices: false"), any, [=](A a) { return Arrays{{a.dtype, {a.shape[0], least(a)}}, SingularValues(a), {a.dtype, {least(a), a.shape[1]}}}; }), SvdLaws),
    OfMatrices(Linalg("SVDVALS"), any, SingularValues),

    OfMatrices("matrix_norm {}", any, [](A a) { return Scalar(RealDtype(a.dtype), std::sqrt(Einsum(a.dtype, "ij,ij->", {a, Conjugate(a)}).values[0].real())); }),
    OfMatrices(MatrixNorm("NUC keepdims: true"), any, [](A a) { return Reshaped(Sums("i->", SingularValues(a)), {1, 1}); }),
    OfMatrices(MatrixNorm("1"), filled, [](A a) { return Extreme(Sums("ij->j", Magnitudes(a)), true); }),
    OfMatrices(MatrixNorm("MINUS_1"), filled, [](A a) { return Extreme(Sums("ij->j", Magnitudes(a)), false); }),
    OfMatrices(MatrixNorm("2"), filled, [](A a) { return Extreme(SingularValues(a), true); }),
    OfMatrices(MatrixNorm("MINUS_2"), filled, [](A a) { return Extreme(SingularValues(a), false); }),
    OfMatrices(MatrixNorm("INF"), filled, [](A a) { return Extreme(Sums("ij->i", Magnitudes(a)), true); }),
    OfMatrices(MatrixNorm("MINUS_INF"), filled, [](A a) { return Extreme(Sums("ij->i", Magnitudes(a)), false); }),
  };
  // clang-format on
}

}  // namespace tensord::ops::testing
