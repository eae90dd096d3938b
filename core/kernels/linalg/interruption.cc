#include "core/kernels/linalg/interruption.h"

#include <dlfcn.h>

#include <cstdint>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/log/check.h"
#include "core/kernels/linalg/multiply_add.h"

namespace tensord::kernels {
namespace {

// Of the call of Interruptibly that this thread is in, if any.
thread_local const Context* current_context = nullptr;

struct Interruption {
  absl::Status status;
};

void ThrowUnlessOk(absl::Status status) {
  if (!status.ok()) throw Interruption{std::move(status)};
}

void ThrowIfCancelled() {
  if (current_context) ThrowUnlessOk(current_context->CheckCancelled());
}

// Until the result is destroyed.
auto SetContext(const Context* context) {
  return absl::Cleanup([before = std::exchange(current_context, context)] {
    current_context = before;
  });
}

// OpenBLAS's definition of `Ours`.
template <auto Ours>
auto Original(const char* name) {
  static void* const original = dlsym(RTLD_NEXT, name);
  CHECK(original != nullptr) << name;
  return reinterpret_cast<decltype(Ours)>(original);
}

CBLAS_TRANSPOSE FormOf(char letter) {
  if (letter == 'N' || letter == 'n') return CblasNoTrans;
  return letter == 'T' || letter == 't' ? CblasTrans : CblasConjTrans;
}

// One product can be a good part of a decomposition, so it is cut up too.
template <typename T, typename Routine>
void Multiply(Routine original, const char* a_form, const char* b_form,
              const int* m, const int* n, const int* k, const T* alpha,
              const T* a, const int* lda, const T* b, const int* ldb,
              const T* beta, T* c, const int* ldc) {
  constexpr double kFewMultiplies = 1 << 24;
  const Context* const context = current_context;
  if (context == nullptr || 1.0 * *m * *n * *k < kFewMultiplies) {
    ThrowIfCancelled();
    return original(a_form, b_form, m, n, k, alpha, a, lda, b, ldb, beta, c,
                    ldc);
  }
  // On some CPUs gemm calls gemv, which must not throw through the pool.
  const auto restore = SetContext(nullptr);
  ThrowUnlessOk(MultiplyAdd<T>(*context, *m, *n, *k, *alpha,
                               {a, *lda, FormOf(*a_form)},
                               {b, *ldb, FormOf(*b_form)}, *beta, c, *ldc));
}

}  // namespace

absl::Status Interruptibly(const Context& context,
                           absl::FunctionRef<absl::Status()> call) {
  const auto restore = SetContext(&context);
  try {
    return call();
  } catch (const Interruption& interruption) {
    return interruption.status;
  }
}

}  // namespace tensord::kernels

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists.

#define TENSORD_GEMM(name, T)                                                  \
  extern "C" void name(const char* a_form, const char* b_form, const int* m,   \
                       const int* n, const int* k, const T* alpha, const T* a, \
                       const int* lda, const T* b, const int* ldb,             \
                       const T* beta, T* c, const int* ldc) {                  \
    tensord::kernels::Multiply(tensord::kernels::Original<name>(#name),        \
                               a_form, b_form, m, n, k, alpha, a, lda, b, ldb, \
                               beta, c, ldc);                                  \
  }

TENSORD_GEMM(sgemm_, float)
TENSORD_GEMM(dgemm_, double)
TENSORD_GEMM(cgemm_, std::complex<float>)
TENSORD_GEMM(zgemm_, std::complex<double>)

// Fortran passes every argument by its address. These list so many of them,
// each after `type`.
#define TENSORD_2(type) type a, type b
#define TENSORD_3(type) TENSORD_2(type), type c
#define TENSORD_5(type) TENSORD_3(type), type d, type e
#define TENSORD_6(type) TENSORD_5(type), type f
#define TENSORD_8(type) TENSORD_6(type), type g, type h
#define TENSORD_9(type) TENSORD_8(type), type i
#define TENSORD_11(type) TENSORD_9(type), type j, type k
#define TENSORD_20(type)                                                    \
  TENSORD_11(type), type l, type m, type n, type o, type p, type q, type r, \
      type s, type t

// The symbol is named apart from the function, which lapack.h may declare with
// its real types.
#define TENSORD_CHECK_BEFORE(Result, name, arguments)           \
  Result Checked_##name(TENSORD_##arguments(void*)) asm(#name); \
  Result Checked_##name(TENSORD_##arguments(void*)) {           \
    tensord::kernels::ThrowIfCancelled();                       \
    return tensord::kernels::Original<Checked_##name>(#name)(   \
        TENSORD_##arguments());                                 \
  }

// NOLINTEND(bugprone-macro-parentheses)

// Reflections: QR, and the reductions to Hessenberg, bi- and tridiagonal form.
TENSORD_CHECK_BEFORE(void, sgemv_, 11)
TENSORD_CHECK_BEFORE(void, dgemv_, 11)
TENSORD_CHECK_BEFORE(void, cgemv_, 11)
TENSORD_CHECK_BEFORE(void, zgemv_, 11)
// Balancing a matrix, by permuting and by scaling.
TENSORD_CHECK_BEFORE(void, sswap_, 5)
TENSORD_CHECK_BEFORE(void, dswap_, 5)
TENSORD_CHECK_BEFORE(void, cswap_, 5)
TENSORD_CHECK_BEFORE(void, zswap_, 5)
TENSORD_CHECK_BEFORE(int, isamax_, 3)
TENSORD_CHECK_BEFORE(int, idamax_, 3)
TENSORD_CHECK_BEFORE(int, icamax_, 3)
TENSORD_CHECK_BEFORE(int, izamax_, 3)
// Back substitution for real eigenvectors. That for complex ones calls i?amax.
TENSORD_CHECK_BEFORE(void, saxpy_, 6)
TENSORD_CHECK_BEFORE(void, daxpy_, 6)
// A sweep of the QR iteration for eigenvalues, and of dqds for singular values.
TENSORD_CHECK_BEFORE(float, slapy2_, 2)
TENSORD_CHECK_BEFORE(double, dlapy2_, 2)
TENSORD_CHECK_BEFORE(void, slasq3_, 20)
TENSORD_CHECK_BEFORE(void, dlasq3_, 20)
// Divide and conquer: sorting vectors, finding roots, and making new vectors.
TENSORD_CHECK_BEFORE(void, scopy_, 5)
TENSORD_CHECK_BEFORE(void, dcopy_, 5)
TENSORD_CHECK_BEFORE(void, slaed4_, 8)
TENSORD_CHECK_BEFORE(void, dlaed4_, 8)
TENSORD_CHECK_BEFORE(void, slasd4_, 9)
TENSORD_CHECK_BEFORE(void, dlasd4_, 9)
TENSORD_CHECK_BEFORE(float, snrm2_, 3)
TENSORD_CHECK_BEFORE(double, dnrm2_, 3)
