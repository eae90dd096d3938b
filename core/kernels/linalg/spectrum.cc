#include "core/kernels/linalg/spectrum.h"

#include <algorithm>
#include <complex>
#include <cstdint>
#include <utility>

#include "core/kernels/linalg/batch.h"
#include "core/kernels/linalg/openblas.h"
#include "core/kernels/linalg/tiny.h"

namespace tensord::kernels {
namespace {

// A real matrix's conjugate pair of eigenvectors comes as two real columns.
template <typename T>
void UnpackEigenvectors(const T* packed, const T* imaginary, int64_t n,
                        std::complex<T>* vectors) {
  for (int64_t j = 0; j < n; ++j) {
    const T* column = packed + j * n;
    std::complex<T>* out = vectors + j * n;
    if (imaginary[j] == 0 || j == n - 1) {
      std::copy_n(column, n, out);
      continue;
    }
    for (int64_t i = 0; i < n; ++i) {
      out[i] = {column[i], column[n + i]};
      out[n + i] = std::conj(out[i]);
    }
    ++j;
  }
}

// `results` has the values and perhaps the vectors.
template <typename T>
absl::Status EigenOf(const Context& context, const Tensor& a,
                     const Tensors& results) {
  using Real = RealOf<T>;
  using Complex = std::complex<Real>;
  const auto routine = RoutineFor<T>(LAPACKE_sgeev_work, LAPACKE_dgeev_work,
                                     LAPACKE_cgeev_work, LAPACKE_zgeev_work);
  const MatrixBatch shape(a.shape());
  const int64_t n = shape.rows;
  const bool with_vectors = results.size() > 1;
  const char job = with_vectors ? 'V' : 'N';
  // For real T, `reals` receives the values' two parts and then the vectors.
  const auto geev = [&](T* matrix, Complex* values, Complex* vectors, T* work,
                        int length, Real* reals) {
    if constexpr (kIsComplex<T>) {
      return routine(LAPACK_COL_MAJOR, 'N', job, n, matrix, n, values, nullptr,
                     1, vectors, n, work, length, reals);
    } else {
      const auto part = [&](int64_t at) { return reals ? reals + at : reals; };
      return routine(LAPACK_COL_MAJOR, 'N', job, n, matrix, n, reals, part(n),
                     nullptr, 1, part(2 * n), n, work, length);
    }
  };
  T answer = 0;
  Real real_answer = 0;
  geev(nullptr, nullptr, nullptr, &answer, -1,
       kIsComplex<T> ? &real_answer : nullptr);
  const WorkspaceSize size{
      .elements = QueriedLength(answer),
      .reals = 2 * n + (with_vectors && !kIsComplex<T> ? n * n : 0)};

  return ForEachMatrixInterruptibly(
      context, shape.WorkOf(kSpectrumWeight), a.dtype(), size,
      [&](int64_t index, const Workspace& workspace) -> absl::Status {
        T* const matrix = ItemOf<T>(a, index, n * n);
        ABSL_RETURN_IF_ERROR(CheckFinite(context, matrix, n * n));
        Complex* const values = ItemOf<Complex>(results[0], index, n);
        Complex* const vectors =
            with_vectors ? ItemOf<Complex>(results[1], index, n * n) : nullptr;
        Real* const reals = static_cast<Real*>(workspace.reals);
        const int info =
            geev(matrix, values, vectors, static_cast<T*>(workspace.elements),
                 size.elements, reals);
        if constexpr (!kIsComplex<T>) {
          for (int64_t i = 0; i < n; ++i) values[i] = {reals[i], reals[n + i]};
          if (with_vectors) {
            UnpackEigenvectors(reals + 2 * n, reals + n, n, vectors);
          }
        }
        return Converged(info);
      });
}

// `a` becomes the vectors.
template <typename T>
absl::Status HermitianEigenOf(const Context& context, const Tensor& a,
                              const Tensor& values, bool vectors) {
  using Real = RealOf<T>;
  const auto routine = RoutineFor<T>(LAPACKE_ssyevd_work, LAPACKE_dsyevd_work,
                                     LAPACKE_cheevd_work, LAPACKE_zheevd_work);
  const MatrixBatch shape(a.shape());
  const int64_t n = shape.rows;
  const auto heevd = [&](T* matrix, Real* out, const Workspace& workspace,
                         const WorkspaceSize& size) {
    const auto call = [&](auto... real_work) {
      return routine(LAPACK_COL_MAJOR, vectors ? 'V' : 'N', 'L', n, matrix, n,
                     out, static_cast<T*>(workspace.elements), size.elements,
                     real_work..., workspace.integers, size.integers);
    };
    if constexpr (kIsComplex<T>) {
      return call(static_cast<Real*>(workspace.reals), size.reals);
    } else {
      return call();
    }
  };
  T elements = 0;
  Real reals = 0;
  int integers = 0;
  heevd(nullptr, nullptr, {&elements, &reals, &integers}, {-1, -1, -1});
  const WorkspaceSize size{QueriedLength(elements), QueriedLength(reals),
                           integers};

  return ForEachMatrixInterruptibly(
      context, shape.WorkOf(kSpectrumWeight), a.dtype(), size,
      [&](int64_t index, const Workspace& workspace) -> absl::Status {
        T* const matrix = ItemOf<T>(a, index, n * n);
        for (int64_t j = 0; j < n; ++j) {
          ABSL_RETURN_IF_ERROR(
              CheckFinite(context, matrix + j * (n + 1), n - j));
          if (j % 64 == 63) ABSL_RETURN_IF_ERROR(context.CheckCancelled());
        }
        return Converged(
            heevd(matrix, ItemOf<Real>(values, index, n), workspace, size));
      });
}

// `job` is 'N' for values alone, and then `u` and `vh` are null.
template <typename T>
absl::Status SvdOf(const Context& context, const Tensor& a, char job,
                   const Tensor& values, const Tensor* u, const Tensor* vh) {
  using Real = RealOf<T>;
  const auto routine = RoutineFor<T>(LAPACKE_sgesdd_work, LAPACKE_dgesdd_work,
                                     LAPACKE_cgesdd_work, LAPACKE_zgesdd_work);
  const MatrixBatch shape(a.shape());
  const int64_t m = shape.rows;
  const int64_t n = shape.columns;
  const int64_t k = shape.diagonal();
  const auto item = [](const Tensor* matrices, int64_t index) -> T* {
    if (matrices == nullptr) return nullptr;
    const int64_t size = CountOf(ShapeView(matrices->shape()).last(2));
    return ItemOf<T>(*matrices, index, size);
  };
  const auto gesdd = [&](int64_t index, const Workspace& workspace,
                         int length) {
    const auto call = [&](auto... real_work) {
      return routine(LAPACK_COL_MAJOR, job, m, n, item(&a, index), m,
                     ItemOf<Real>(values, index, k), item(u, index), m,
                     item(vh, index), job == 'A' ? n : k,
                     static_cast<T*>(workspace.elements), length, real_work...,
                     workspace.integers);
    };
    if constexpr (kIsComplex<T>) {
      return call(static_cast<Real*>(workspace.reals));
    } else {
      return call();
    }
  };
  T answer = 0;
  gesdd(0, {&answer, nullptr, nullptr}, -1);
  WorkspaceSize size{.elements = QueriedLength(answer), .integers = 8 * k};
  if constexpr (kIsComplex<T>) {
    size.reals = job == 'N'
                     ? 7 * k
                     : std::max(5 * k * (k + 1), 2 * m * n + 2 * k * k + k);
  }

  return ForEachMatrixInterruptibly(
      context, shape.WorkOf(kSpectrumWeight, job == 'A' ? std::max(m, n) : 0),
      a.dtype(), size,
      [&](int64_t index, const Workspace& workspace) -> absl::Status {
        ABSL_RETURN_IF_ERROR(CheckFinite(context, item(&a, index), m * n));
        return Converged(gesdd(index, workspace, size.elements));
      });
}

// For a routine whose workspace holds so many square matrices of the shorter
// side, and so many of the shape of `x`, besides its reflections.
absl::Status CheckWorkspace(const Tensor& x, int64_t squares, int64_t copies) {
  if (x.count() == 0) return absl::OkStatus();
  const MatrixBatch shape(x.shape());
  const int64_t k = shape.diagonal();
  return CheckLapackSize(SaturatingAdd(
      SaturatingMultiply(k * k, squares),
      SaturatingAdd(SaturatingMultiply(shape.size(), copies),
                    SaturatingMultiply(SaturatingAdd(shape.rows, shape.columns),
                                       kReflectionsAtOnce))));
}

// LAPACK first reduces an oblong matrix to a square. For a large one, QR does
// that far faster than LQ, which works across the columns.
bool IsFasterTransposed(const MatrixBatch& shape) {
  return shape.columns / 2 >= shape.rows && shape.size() >= 1 << 16;
}

absl::StatusOr<Tensor> AllocateValues(const Context& context, const Tensor& x,
                                      Dtype dtype) {
  const MatrixBatch shape(x.shape());
  return Tensor::Allocate(context, dtype, shape.With({shape.diagonal()}));
}

// This and the next are a General of tiny.h.
template <bool kVectors>
absl::StatusOr<Tensors> HermitianSpectra(const Context& context,
                                         const Tensors& in, Dtype dtype) {
  const Tensor& x = in[0];
  ABSL_RETURN_IF_ERROR(CheckWorkspace(x, kVectors ? 2 : 0, 0));
  ABSL_ASSIGN_OR_RETURN(const Tensor a, CopyMatrices(context, x, dtype));
  ABSL_ASSIGN_OR_RETURN(const Tensor values,
                        AllocateValues(context, x, RealDtype(dtype)));
  if (a.count() > 0) {
    ABSL_RETURN_IF_ERROR(VisitLapackDtype(dtype, [&]<typename T>() {
      return HermitianEigenOf<T>(context, a, values, kVectors);
    }));
  }
  return kVectors ? Tensors{values, a} : Tensors{values};
}

absl::StatusOr<Tensors> SingularSpectra(const Context& context,
                                        const Tensors& in, Dtype dtype) {
  const Tensor x = IsFasterTransposed(MatrixBatch(in[0].shape()))
                       ? Transposed(in[0])
                       : in[0];
  ABSL_RETURN_IF_ERROR(CheckWorkspace(x, 0, 0));
  ABSL_ASSIGN_OR_RETURN(const Tensor a, CopyMatrices(context, x, dtype));
  ABSL_ASSIGN_OR_RETURN(const Tensor values,
                        AllocateValues(context, x, RealDtype(dtype)));
  if (a.count() == 0) return Tensors{values};
  ABSL_RETURN_IF_ERROR(VisitLapackDtype(dtype, [&]<typename T>() {
    return SvdOf<T>(context, a, 'N', values, nullptr, nullptr);
  }));
  return Tensors{values};
}

}  // namespace

absl::StatusOr<Tensors> Eigen(const Context& context, const Tensor& x,
                              Dtype dtype, bool vectors) {
  ABSL_RETURN_IF_ERROR(CheckWorkspace(x, 0, 0));
  const Dtype complex = Promote(dtype, Dtype::kC64);
  ABSL_ASSIGN_OR_RETURN(const Tensor a, CopyMatrices(context, x, dtype));
  Tensors results(vectors ? 2 : 1);
  ABSL_ASSIGN_OR_RETURN(results[0], AllocateValues(context, x, complex));
  if (vectors) {
    ABSL_ASSIGN_OR_RETURN(results[1],
                          AllocateMatrices(context, complex, x.shape()));
  }
  if (a.count() == 0) return results;
  ABSL_RETURN_IF_ERROR(VisitLapackDtype(
      dtype, [&]<typename T>() { return EigenOf<T>(context, a, results); }));
  return results;
}

absl::StatusOr<Tensors> HermitianEigen(const Context& context, const Tensor& x,
                                       Dtype dtype, bool vectors) {
  if (vectors) return HermitianSpectra<true>(context, {x}, dtype);
  return InLanesIfTiny(context, TinyFunction::kHermitianEigenvalues, {x}, dtype,
                       HermitianSpectra<false>);
}

absl::StatusOr<Tensors> Svd(const Context& context, const Tensor& x,
                            Dtype dtype, bool full) {
  const MatrixBatch shape(x.shape());
  const int64_t m = shape.rows;
  const int64_t n = shape.columns;
  const int64_t k = shape.diagonal();
  if (IsFasterTransposed(shape)) {
    ABSL_ASSIGN_OR_RETURN(const Tensors svd,
                          Svd(context, Transposed(x), dtype, full));
    return Tensors{Transposed(svd[2]), svd[1], Transposed(svd[0])};
  }
  ABSL_RETURN_IF_ERROR(CheckWorkspace(x, 6, 2));
  ABSL_ASSIGN_OR_RETURN(const Tensor a, CopyMatrices(context, x, dtype));
  ABSL_ASSIGN_OR_RETURN(const Tensor values,
                        AllocateValues(context, x, RealDtype(dtype)));
  // The identity is the answer for an empty matrix.
  const auto make = a.count() == 0 ? IdentityMatrices : AllocateMatrices;
  ABSL_ASSIGN_OR_RETURN(const Tensor u,
                        make(context, dtype, shape.With({m, full ? m : k})));
  ABSL_ASSIGN_OR_RETURN(const Tensor vh,
                        make(context, dtype, shape.With({full ? n : k, n})));
  if (a.count() > 0) {
    ABSL_RETURN_IF_ERROR(VisitLapackDtype(dtype, [&]<typename T>() {
      return SvdOf<T>(context, a, full ? 'A' : 'S', values, &u, &vh);
    }));
  }
  return Tensors{u, values, vh};
}

absl::StatusOr<Tensor> SingularValues(const Context& context, const Tensor& x,
                                      Dtype dtype) {
  ABSL_ASSIGN_OR_RETURN(
      Tensors values, InLanesIfTiny(context, TinyFunction::kSingularValues, {x},
                                    dtype, SingularSpectra));
  return std::move(values[0]);
}

}  // namespace tensord::kernels
