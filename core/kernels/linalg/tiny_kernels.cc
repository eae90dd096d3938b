#include "core/kernels/linalg/tiny_kernels.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "core/kernels/linalg/batch.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/linalg/tiny_kernels.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
#include "core/kernels/simd/lanes-inl.h"
#include "core/kernels/simd/sleef-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE::lanes {
namespace {

// Two matrices of T in each lane, with as many rows: the first input, and the
// solution or Q. The methods overwrite them.
template <typename T>
class Matrices {
 public:
  Matrices(const TinyBatch& batch, std::byte* scratch)
      : batch_(batch),
        m_(batch.rows),
        n_(batch.columns),
        second_(batch.second_columns),
        a_(reinterpret_cast<N*>(scratch)),
        b_(a_ + m_ * n_),
        spare_(b_ + m_ * second_) {}

  // For the matrices from `first` on that fit the lanes and come before `end`.
  void Run(int64_t first, int64_t end, absl::FunctionRef<void(int64_t)> doubt) {
    first_ = first;
    last_ = std::min<int64_t>(first + kCount<Real>, end) - 1;
    sure_ = hn::FirstN(Tag<Real>(), kCount<Real>);
    Load(0, a_);
    switch (batch_.function) {
      case TinyFunction::kCholesky:
        Cholesky();
        break;
      case TinyFunction::kReducedQr:
      case TinyFunction::kCompleteQr:
        Qr();
        break;
      case TinyFunction::kDeterminant:
        Determinant();
        break;
      case TinyFunction::kLogDeterminant:
        LogDeterminant();
        break;
      case TinyFunction::kSolve:
        Load(1, b_);
        Solve();
        break;
      case TinyFunction::kInverse:
        SetIdentity();
        Solve();
        break;
      case TinyFunction::kHermitianEigenvalues:
        HermitianEigenvalues();
        break;
      case TinyFunction::kSingularValues:
        SingularValues();
        break;
    }
    if (hn::AllTrue(Tag<Real>(), sure_)) return;
    Real sure[kCount<Real>];
    StoreNumbers(hn::IfThenElseZero(sure_, Of(1)), sure);
    for (int64_t i = first; i <= last_; ++i) {
      if (sure[i - first] == 0) doubt(i);
    }
  }

 private:
  using Real = RealOf<T>;
  using Limits = std::numeric_limits<Real>;
  using V = Vector<Real>;
  using N = Number<T>;
  using Mask = hn::Mask<Tag<Real>>;

  // Another order of the same arithmetic might make 0 of a pivot that is only
  // this part of what it came from.
  static constexpr Real kLeastPivot = 1024 * Limits::epsilon();

  static HWY_INLINE V Of(Real value) { return All(value); }
  static HWY_INLINE N FromReal(V x) {
    if constexpr (kIsComplex<T>) {
      return {x, Of(0)};
    } else {
      return x;
    }
  }
  static HWY_INLINE V RealPart(V x) { return x; }
  static HWY_INLINE V RealPart(Pair<Real> x) { return x.real; }
  // The measure by which LAPACK chooses pivots.
  static HWY_INLINE V Size(V x) { return hn::Abs(x); }
  static HWY_INLINE V Size(Pair<Real> x) { return Size(x.real) + Size(x.imag); }
  static HWY_INLINE V Square(N x) { return RealPart(x * Conjugate(x)); }
  static HWY_INLINE V Quotient(V x, V y) { return x / y; }
  static HWY_INLINE Pair<Real> Quotient(Pair<Real> x, V y) {
    return {x.real / y, x.imag / y};
  }
  static HWY_INLINE Pair<Real> Quotient(Pair<Real> x, Pair<Real> y) {
    return x * Quotient(Conjugate(y), Square(y));
  }
  static HWY_INLINE V Choose(Mask mask, V x, V y) {
    return hn::IfThenElse(mask, x, y);
  }
  static HWY_INLINE Pair<Real> Choose(Mask mask, Pair<Real> x, Pair<Real> y) {
    return {Choose(mask, x.real, y.real), Choose(mask, x.imag, y.imag)};
  }

  // Exchanges rows `k` and `i` where `bits` are set. If the compiler saw that
  // they are a mask it would use masked stores, which are very slow on AMD.
  HWY_NOINLINE void ExchangeRows(int k, int i, const V& bits) const {
    const V where = bits;
    const auto exchange = [where](N* one, N* other, int count) HWY_ATTR {
      V* const x = reinterpret_cast<V*>(one);
      V* const y = reinterpret_cast<V*>(other);
#pragma nounroll
      for (int j = 0; j < count * (kIsComplex<T> ? 2 : 1); ++j) {
        const V changes = hn::And(hn::Xor(x[j], y[j]), where);
        y[j] = hn::Xor(y[j], changes);
        x[j] = hn::Xor(x[j], changes);
      }
    };
    exchange(a_ + k * n_ + k, a_ + i * n_ + k, n_ - k);
    exchange(b_ + k * second_, b_ + i * second_, second_);
  }
  static HWY_INLINE void Subtract(N times, const N* x, N* from, int count) {
#pragma nounroll
    for (int j = 0; j < count; ++j) from[j] = NegMulAdd(times, x[j], from[j]);
  }

  HWY_INLINE void Require(Mask holds) { sure_ = hn::And(sure_, holds); }

  Rows<Real> RowsOf(const TinyItems& items) const {
    Rows<Real> rows;
    for (int q = 0; q < kCount<Real>; ++q) {
      rows[q] = reinterpret_cast<Real*>(items.At(std::min(first_ + q, last_)));
    }
    return rows;
  }
  void Load(int input, N* to) const {
    const TinyItems& items = batch_.inputs[input];
    FromRows<Real>(RowsOf(items), items.bytes / sizeof(Real),
                   reinterpret_cast<V*>(to));
  }
  HWY_NOINLINE void Store(int result, const void* from) const {
    const TinyItems& items = batch_.results[result];
    const auto* const reals = static_cast<const V*>(from);
    ToRows<Real>([=](int64_t i) HWY_ATTR { return reals[i]; },
                 items.bytes / sizeof(Real), RowsOf(items));
  }

  void SetIdentity() {
    std::fill_n(b_, m_ * second_, All(T{0}));
    for (int i = 0; i < std::min(m_, second_); ++i) {
      b_[i * (second_ + 1)] = All(T{1});
    }
  }

  // The size of the largest element, which must be moderate.
  HWY_INLINE V Largest() {
    V largest = Of(0);
    Mask bounded = sure_;
    for (int i = 0; i < m_ * n_; ++i) {
      largest = hn::Max(largest, Size(a_[i]));
      bounded = hn::And(bounded, hn::Lt(Size(a_[i]), Of(kModerate<Real>)));
    }
    sure_ = hn::And(bounded, hn::Gt(largest, Of(1 / kModerate<Real>)));
    return largest;
  }

  // Brings each lane's pivot to row `k`. Gives the lanes in which it moved.
  HWY_INLINE Mask Pivot(int k) {
    V best = Size(a_[k * n_ + k]);
    V row = Of(k);
    for (int i = k + 1; i < n_; ++i) {
      const V size = Size(a_[i * n_ + k]);
      row = Choose(hn::Gt(size, best), Of(i), row);
      best = hn::Max(size, best);
    }
    Real rows[kCount<Real>];
    StoreNumbers(row, rows);
    // It takes a turn for each row below, or for each lane if they are fewer.
    const bool by_lanes = n_ - k - 1 > kCount<Real>;
    for (int turn = 0; turn < std::min(n_ - k - 1, kCount<Real>); ++turn) {
      const int i = by_lanes ? static_cast<int>(rows[turn]) : k + 1 + turn;
      const Mask mask = by_lanes ? hn::Eq(hn::Iota(Tag<Real>(), 0), Of(turn))
                                 : hn::Eq(row, Of(i));
      ExchangeRows(k, i, hn::VecFromMask(Tag<Real>(), mask));
    }
    return hn::Ne(row, Of(k));
  }

  // Leaves U in the first matrix. Gives the sign of the exchanges of rows.
  HWY_NOINLINE V Eliminate() {
    const V least = Largest() * Of(kLeastPivot);
    V sign = Of(1);
    for (int k = 0; k < n_; ++k) {
      sign = Choose(Pivot(k), hn::Neg(sign), sign);
      const N* const top = a_ + k * n_ + k;
      const N pivot = *top;
      Require(hn::Gt(Size(pivot), least));
      for (int i = k + 1; i < n_; ++i) {
        N* const row = a_ + i * n_ + k;
        const N multiplier = Quotient(*row, pivot);
        Subtract(multiplier, top + 1, row + 1, n_ - k - 1);
        Subtract(multiplier, b_ + k * second_, b_ + i * second_, second_);
      }
    }
    return sign;
  }

  void Solve() {
    Eliminate();
    for (int k = n_ - 1; k >= 0; --k) {
      N* const row = b_ + k * second_;
      const N pivot = a_[k * n_ + k];
      for (int j = 0; j < second_; ++j) row[j] = Quotient(row[j], pivot);
      for (int i = 0; i < k; ++i) {
        Subtract(a_[i * n_ + k], row, b_ + i * second_, second_);
      }
    }
    // An infinity anywhere in a column reaches its first row.
    for (int j = 0; j < second_; ++j) Require(hn::IsFinite(Size(b_[j])));
    Store(0, b_);
  }

  void Determinant() {
    N product = FromReal(Eliminate());
    for (int k = 0; k < n_; ++k) {
      product = product * a_[k * n_ + k];
      Require(hn::Gt(Size(product), Of(Limits::min() / Limits::epsilon())));
      Require(hn::Lt(Size(product), Of(Limits::max())));
    }
    Store(0, &product);
  }

  void LogDeterminant() {
    N sign = FromReal(Eliminate());
    V sum = Of(0);
    for (int k = 0; k < n_; ++k) {
      const N pivot = a_[k * n_ + k];
      const V magnitude = kIsComplex<T> ? hn::Sqrt(Square(pivot)) : Size(pivot);
      sign = sign * Quotient(pivot, magnitude);
      sum = sum + sleef::log(magnitude);
    }
    Store(0, &sign);
    Store(1, &sum);
  }

  void Cholesky() {
    for (int j = 0; j < n_; ++j) {
      N* const top = a_ + j * n_;
      const auto rest_of = [&](const N* row) HWY_ATTR {
        N rest = row[j];
        for (int p = 0; p < j; ++p) {
          rest = NegMulAdd(row[p], Conjugate(top[p]), rest);
        }
        return rest;
      };
      const V square = RealPart(rest_of(top));
      Require(hn::Gt(square, RealPart(top[j]) * Of(kLeastPivot)));
      const V root = hn::Sqrt(square);
      top[j] = FromReal(root);
      for (int i = j + 1; i < n_; ++i) {
        a_[i * n_ + j] = Quotient(rest_of(a_ + i * n_), root);
        top[i] = All(T{0});
      }
    }
    Store(0, a_);
  }

  // Multiplies the columns of `c` from `begin` on by I - tau v v^H, where v is
  // the first matrix's column `k`, below a 1 on the diagonal.
  HWY_INLINE void Reflect(int k, N tau, N* c, int width, int begin) const {
    for (int j = begin; j < width; ++j) {
      N weight = c[k * width + j];
      for (int i = k + 1; i < m_; ++i) {
        weight = MulAdd(Conjugate(a_[i * n_ + k]), c[i * width + j], weight);
      }
      weight = tau * weight;
      c[k * width + j] = c[k * width + j] - weight;
      for (int i = k + 1; i < m_; ++i) {
        c[i * width + j] = NegMulAdd(a_[i * n_ + k], weight, c[i * width + j]);
      }
    }
  }

  // As larfg, for column `k`. Gives tau.
  HWY_INLINE N MakeReflection(int k) {
    const N alpha = a_[k * n_ + k];
    V rest = Square(alpha - FromReal(RealPart(alpha)));
    for (int i = k + 1; i < m_; ++i) rest = rest + Square(a_[i * n_ + k]);
    const V norm = hn::Sqrt(hn::MulAdd(RealPart(alpha), RealPart(alpha), rest));
    Require(hn::Gt(norm, Of(1 / kModerate<Real>)));
    const V beta = hn::CopySign(norm, hn::Neg(RealPart(alpha)));
    const N gap = alpha - FromReal(beta);
    for (int i = k + 1; i < m_; ++i) {
      a_[i * n_ + k] = Quotient(a_[i * n_ + k], gap);
    }
    const Mask done = hn::Eq(rest, Of(0));
    a_[k * n_ + k] = Choose(done, alpha, FromReal(beta));
    return Choose(done, All(T{0}), Quotient(gap, hn::Neg(beta)));
  }

  void Qr() {
    Largest();
    N* const taus = spare_;
    const int diagonal = std::min(m_, n_);
    for (int k = 0; k < diagonal; ++k) {
      taus[k] = MakeReflection(k);
      Reflect(k, Conjugate(taus[k]), a_, n_, k + 1);
    }
    SetIdentity();
    for (int k = diagonal - 1; k >= 0; --k) {
      Reflect(k, taus[k], b_, second_, k);
      for (int i = k + 1; i < m_; ++i) a_[i * n_ + k] = All(T{0});
    }
    Store(0, b_);
    Store(1, a_);
  }

  // Brings the largest element to about 1, exactly. Gives the divisor.
  HWY_INLINE V Normalize() {
    const V power = hn::And(Largest(), Of(Limits::infinity()));
    const V factor = Of(1) / power;
    for (int i = 0; i < m_ * n_; ++i) a_[i] = a_[i] * factor;
    return power;
  }

  // What makes a Hermitian 2 x 2 matrix diagonal. In the lanes where it is not
  // `needed` it changes nothing, so they do not notice further sweeps.
  struct Rotation {
    static HWY_INLINE Rotation Of(V first, V second, N off, Mask needed) {
      const V gap = (second - first) * All<Real>(0.5);
      const V sum = hn::Abs(gap) + hn::Sqrt(hn::MulAdd(gap, gap, Square(off)));
      const V ratio =
          hn::IfThenElseZero(needed, All<Real>(1) / hn::CopySign(sum, gap));
      const V shift = ratio * Square(off);
      const V cosine =
          All<Real>(1) / hn::Sqrt(hn::MulAdd(ratio, shift, All<Real>(1)));
      return {cosine, off * (ratio * cosine), shift};
    }

    HWY_INLINE void Apply(N& x, N& y) const {
      const N kept = x;
      x = NegMulAdd(Conjugate(sine), y, x * cosine);
      y = MulAdd(sine, kept, y * cosine);
    }

    V cosine;
    N sine;
    V shift;  // From the first element of the diagonal to the second.
  };

  // Calls rotate(p, q) for all p < q < count, until it gives no lane that
  // needed it.
  template <typename Rotate>
  HWY_INLINE void Sweep(int count, Rotate rotate) {
    constexpr int kMostSweeps = 16;
    Mask moved;
    for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
      moved = hn::FirstN(Tag<Real>(), 0);
      for (int p = 0; p < count; ++p) {
        for (int q = p + 1; q < count; ++q) moved = hn::Or(moved, rotate(p, q));
      }
      if (hn::AllFalse(Tag<Real>(), hn::And(moved, sure_))) return;
    }
    Require(hn::Not(moved));
  }

  // Stores the values of a normalized matrix.
  HWY_INLINE void StoreSorted(V* values, int count, V scale, bool ascending) {
    for (int i = 0; i < count; ++i) {
      Require(hn::Gt(hn::Abs(values[i]), Of(kLeastPivot)));
      values[i] = values[i] * scale;
      for (int j = i; j > 0; --j) {
        const V low = hn::Min(values[j - 1], values[j]);
        const V high = hn::Max(values[j - 1], values[j]);
        values[j - 1] = ascending ? low : high;
        values[j] = ascending ? high : low;
      }
    }
    Store(0, values);
  }

  void HermitianEigenvalues() {
    const int n = n_;
    N* const a = a_;
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j < i; ++j) a[j * n + i] = Conjugate(a[i * n + j]);
    }
    const V scale = Normalize();
    V* const values = reinterpret_cast<V*>(spare_);
    for (int i = 0; i < n; ++i) values[i] = RealPart(a[i * n + i]);
    Sweep(n, [=](int p, int q) HWY_ATTR {
      const N off = a[p * n + q];
      const Mask needed = hn::Gt(Size(off), Of(Limits::epsilon() / 4));
      if (hn::AllFalse(Tag<Real>(), needed)) return needed;
      const auto rotation = Rotation::Of(values[p], values[q], off, needed);
      values[p] = values[p] - rotation.shift;
      values[q] = values[q] + rotation.shift;
      a[p * n + q] = Choose(needed, All(T{0}), off);
      a[q * n + p] = Conjugate(a[p * n + q]);
      for (int i = 0; i < n; ++i) {
        if (i == p || i == q) continue;
        rotation.Apply(a[i * n + p], a[i * n + q]);
        a[p * n + i] = Conjugate(a[i * n + p]);
        a[q * n + i] = Conjugate(a[i * n + q]);
      }
      return needed;
    });
    StoreSorted(values, n, scale, /*ascending=*/true);
  }

  // Rotates the columns, or the rows if they are fewer, until they are
  // orthogonal.
  void SingularValues() {
    const V scale = Normalize();
    const int count = std::min(m_, n_);
    const int length = std::max(m_, n_);
    const int apart = m_ < n_ ? n_ : 1;
    const int step = m_ < n_ ? 1 : n_;
    const auto at = [=, a = a_](int p, int i) -> N& {
      return a[p * apart + i * step];
    };
    const auto dot = [=](int p, int q) HWY_ATTR {
      N sum = All(T{0});
      for (int i = 0; i < length; ++i) {
        sum = MulAdd(Conjugate(at(p, i)), at(q, i), sum);
      }
      return sum;
    };
    const V tolerance = Of(length * Limits::epsilon() * Limits::epsilon());
    Sweep(count, [&](int p, int q) HWY_ATTR {
      const V first = RealPart(dot(p, p));
      const V second = RealPart(dot(q, q));
      const N off = dot(p, q);
      Require(hn::Gt(hn::Min(first, second), Of(kLeastPivot * kLeastPivot)));
      const Mask needed =
          hn::And(sure_, hn::Gt(Square(off), first * second * tolerance));
      if (hn::AllFalse(Tag<Real>(), needed)) return needed;
      const auto rotation = Rotation::Of(first, second, off, needed);
      for (int i = 0; i < length; ++i) rotation.Apply(at(p, i), at(q, i));
      return needed;
    });
    V* const values = reinterpret_cast<V*>(spare_);
    for (int p = 0; p < count; ++p) values[p] = hn::Sqrt(RealPart(dot(p, p)));
    StoreSorted(values, count, scale, /*ascending=*/false);
  }

  Mask sure_;  // The lanes whose results will do, so far.
  const TinyBatch& batch_;
  const int m_;
  const int n_;
  const int second_;  // The columns of the second matrix.
  N* const a_;
  N* const b_;
  N* const spare_;
  int64_t first_ = 0;
  int64_t last_ = 0;
};

template <typename T>
void RunMatrices(const TinyBatch& batch, int64_t begin, int64_t end,
                 std::byte* scratch, absl::FunctionRef<void(int64_t)> doubt) {
  static_assert(kMostLanes % kCount<RealOf<T>> == 0);
  Matrices<T> matrices(batch, scratch);
  for (int64_t first = begin; first < end; first += kCount<RealOf<T>>) {
    matrices.Run(first, end, doubt);
  }
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE::lanes
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

void RunTinyKernel(const TinyBatch& batch, int64_t begin, int64_t end,
                   std::byte* scratch, absl::FunctionRef<void(int64_t)> doubt) {
  VisitLapackDtype(batch.dtype, [&]<typename T>() {
    HWY_EXPORT_T(Table, lanes::RunMatrices<T>);
    HWY_DYNAMIC_DISPATCH_T(Table)(batch, begin, end, scratch, doubt);
  });
}

}  // namespace tensord::kernels
#endif  // HWY_ONCE
