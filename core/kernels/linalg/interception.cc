#include "core/kernels/linalg/interception.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "core/kernels/linalg/openblas.h"
#include "core/kernels/linalg/shared_routines.h"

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

// Calls `shared`, one of shared_routines.h, or else `original`.
template <typename Shared, typename Original, typename... Arguments>
void Share(Shared shared, Original original, Arguments... arguments) {
  if (const Context* const context = current_context) {
    ThrowIfCancelled();
    // What the pieces call must not throw through the pool.
    const auto restore = SetContext(nullptr);
    shared_routines::Outcome outcome = shared(*context, original, arguments...);
    if (outcome) return ThrowUnlessOk(*std::move(outcome));
  }
  original(arguments...);
}

// The drivers begin with lange's largest magnitude, only to see whether to
// scale a matrix that is known to be finite. lange makes two calls for each
// element. For complex ones this may be short by a factor of the root of 2.
template <typename T, typename Original>
RealOf<T> Norm(Original original, const char* kind, const int* m, const int* n,
               const T* a, const int* lda, void* work, size_t length) {
  if (current_context == nullptr || *kind != 'M' || *m == 0) {
    return original(kind, m, n, a, lda, work, length);
  }
  const auto iamax =
      RoutineFor<T>(cblas_isamax, cblas_idamax, cblas_icamax, cblas_izamax);
  RealOf<T> largest = 0;
  for (int64_t j = 0; j < *n; ++j) {
    ThrowIfCancelled();
    const T* const column = a + j * *lda;
    largest = std::max(largest, std::abs(column[iamax(*m, column, 1)]));
  }
  return largest;
}

// Gives a routine's parameter the type that it has in shared_routines.h.
struct Untyped {
  template <typename T>
  operator T*() const {  // NOLINT(google-explicit-constructor)
    return static_cast<T*>(address);
  }

  void* address;
};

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

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists.

// Fortran passes every argument by its address, and then the lengths of the
// strings, which are as wide. These list so many of them, each after `type`.
#define TENSORD_2(type) type a, type b
#define TENSORD_3(type) TENSORD_2(type), type c
#define TENSORD_5(type) TENSORD_3(type), type d, type e
#define TENSORD_6(type) TENSORD_5(type), type f
#define TENSORD_8(type) TENSORD_6(type), type g, type h
#define TENSORD_9(type) TENSORD_8(type), type i
#define TENSORD_10(type) TENSORD_9(type), type j
#define TENSORD_11(type) TENSORD_10(type), type k
#define TENSORD_12(type) TENSORD_11(type), type l
#define TENSORD_13(type) TENSORD_12(type), type m
#define TENSORD_19(type) \
  TENSORD_13(type), type n, type o, type p, type q, type r, type s
#define TENSORD_20(type) TENSORD_19(type), type t

// The symbol is named apart from the function, which lapack.h may declare with
// its real types.
#define TENSORD_CHECK_BEFORE(Result, name, arguments)              \
  Result Checked_##name(TENSORD_##arguments(void*)) asm(#name);    \
  Result Checked_##name(TENSORD_##arguments(void*)) {              \
    ThrowIfCancelled();                                            \
    return Original<Checked_##name>(#name)(TENSORD_##arguments()); \
  }

#define TENSORD_SHARE_ONE(Routine, T, name, arguments)                         \
  void Shared_##name(TENSORD_##arguments(void*)) asm(#name);                   \
  void Shared_##name(TENSORD_##arguments(void*)) {                             \
    Share(                                                                     \
        [](const Context& context, auto original, auto... all) {               \
          const auto typed = [=](auto... any) {                                \
            original(const_cast<void*>(static_cast<const void*>(any))...);     \
          };                                                                   \
          return shared_routines::Routine<T>(context, typed, Untyped{all}...); \
        },                                                                     \
        Original<Shared_##name>(#name), TENSORD_##arguments());                \
  }

#define TENSORD_SHARE(Routine, real, complex, arguments)          \
  TENSORD_SHARE_ONE(Routine, float, s##real##_, arguments)        \
  TENSORD_SHARE_ONE(Routine, double, d##real##_, arguments)       \
  TENSORD_SHARE_ONE(Routine, Complex64, c##complex##_, arguments) \
  TENSORD_SHARE_ONE(Routine, Complex128, z##complex##_, arguments)

#define TENSORD_NORM(T, name)                                            \
  RealOf<T> Quick_##name(const char*, const int*, const int*, const T*,  \
                         const int*, void*, size_t) asm(#name);          \
  RealOf<T> Quick_##name(const char* kind, const int* m, const int* n,   \
                         const T* a, const int* lda, void* work,         \
                         size_t length) {                                \
    return Norm(Original<Quick_##name>(#name), kind, m, n, a, lda, work, \
                length);                                                 \
  }

// NOLINTEND(bugprone-macro-parentheses)

TENSORD_SHARE(Gemm, gemm, gemm, 13)
TENSORD_SHARE(Gemv, gemv, gemv, 11)
TENSORD_SHARE(Hemv, symv, hemv, 10)
TENSORD_SHARE(Her2k, syr2k, her2k, 12)
TENSORD_SHARE(Larfb, larfb, larfb, 19)
TENSORD_SHARE(Geqrf, geqrf, geqrf, 8)
TENSORD_SHARE(Ungqr, orgqr, ungqr, 9)

TENSORD_NORM(float, slange_)
TENSORD_NORM(double, dlange_)
TENSORD_NORM(Complex64, clange_)
TENSORD_NORM(Complex128, zlange_)

// LAPACK's table of block sizes. Its 32 reflections at once are too few for
// gemm to reach its speed on a large matrix's vectors.
extern "C" int ilaenv_(const int* question, const char* routine,
                       const char* options, const int* m, const int* n,
                       const int* k, const int* unused, size_t routine_length,
                       size_t options_length) {
  constexpr int kBlockSize = 1;
  const auto is = [&](const char* kind) {
    return std::strncmp(routine + 3, kind, 3) == 0;
  };
  if (*question == kBlockSize && (is("MQR") || is("MLQ")) && *k >= 256) {
    return kReflectionsAtOnce;
  }
  return Original<ilaenv_>("ilaenv_")(question, routine, options, m, n, k,
                                      unused, routine_length, options_length);
}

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

}  // namespace tensord::kernels
