#include "core/kernels/fft/panels.h"

#include <algorithm>
#include <complex>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "core/runtime/rounding.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/kernels/fft/panels.cc"
#include "hwy/foreach_target.h"  // IWYU pragma: keep
#include "hwy/highway.h"
#include "core/kernels/fft/butterflies-inl.h"
#include "core/kernels/simd/lanes-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tensord::kernels::HWY_NAMESPACE::lanes {
namespace {

// Lines that run across memory are moved for several panels at once, a few
// elements at a time, so that each visit to a row uses several cache lines.
constexpr int64_t kMostPanels = 8;
constexpr int64_t kPanelsBytes = 512 << 10;

constexpr int64_t kElementsAtOnce = 8;

// The lines along a tensor's last axis, and their way to and from panels, which
// are seen here as a vector for each real number.
template <typename T>
class Lines {
 public:
  // Only for loading.
  explicit Lines(const Tensor& tensor)
      : Lines(tensor, const_cast<T*>(tensor.data<T>())) {}
  Lines(const Tensor& tensor, T* data)
      : data_(data),
        parts_(IsComplex(tensor.dtype()) ? 2 : 1),
        extent_(tensor.shape().back()),
        step_(tensor.strides().back() * parts_),
        starts_(tensor.layout().Selected(tensor.rank() - 1, 0).Coalesced()),
        count_(starts_.count()) {
    starts_.offset = 0;
  }

  int64_t count() const { return count_; }
  int64_t reals() const { return extent_ * parts_; }
  bool real() const { return parts_ == 1; }
  bool dense() const { return step_ == parts_ || extent_ == 1; }

  // Whether the lines follow each other in memory, give or take a number.
  bool packed() const {
    return dense() && starts_.rank() == 1 && starts_.strides[0] >= extent_ &&
           starts_.strides[0] <= extent_ + 1;
  }
  // For lines that are packed. The address may lie beyond the last.
  uintptr_t AddressOf(int64_t line) const {
    return reinterpret_cast<uintptr_t>(data_) +
           line * starts_.strides[0] * parts_ * sizeof(T);
  }
  int64_t panel_bytes() const { return reals() * sizeof(Vector<T>); }

  // Fills `count` panels, `pitch` apart, with the lines from `first` on.
  void Load(int64_t first, int64_t count, Vector<T>* panels,
            int64_t pitch) const {
    if (dense()) {
      for (int64_t i = 0; i < count; ++i) {
        FromRows<T>(GroupAt(first + i * kCount<T>).rows, reals(),
                    panels + i * pitch);
      }
      return;
    }
    ForEachBlock(
        first, count,
        [&](const Group& group, int64_t i, int64_t begin, int64_t end)
            HWY_ATTR { LoadAcross(group, begin, end, panels + i * pitch); });
  }

  // The reverse. Real number j of a line is `scale` times vector slots[j].
  void Store(int64_t first, int64_t count, const Vector<T>* panels,
             int64_t pitch, const int32_t* slots, T scale) const {
    // Adding 0 keeps a real frequency from showing as -0i, whose angle may be
    // -pi. Adding -0 changes nothing.
    const Vector<T> zeros[] = {All<T>(-T{0}), All<T>(real() ? -T{0} : T{0})};
    const auto results = [&](int64_t i) HWY_ATTR {
      return Results{All<T>(scale), panels + i * pitch, slots, zeros};
    };
    if (dense()) {
      for (int64_t i = 0; i < count; ++i) {
        ToRows<T>(results(i), reals(), GroupAt(first + i * kCount<T>).rows);
      }
      return;
    }
    ForEachBlock(first, count,
                 [&](const Group& group, int64_t i, int64_t begin, int64_t end)
                     HWY_ATTR { StoreAcross(results(i), begin, end, group); });
  }

 private:
  // The lines of one panel.
  struct Group {
    Rows<T> rows;
    bool adjacent;
  };

  struct Results {
    HWY_INLINE Vector<T> operator()(int64_t j) const {
      return hn::MulAdd(panel[slots[j]], scale, zeros[j & 1]);
    }

    Vector<T> scale;
    const Vector<T>* panel;
    const int32_t* slots;
    const Vector<T>* zeros;
  };

  HWY_INLINE Group GroupAt(int64_t first) const {
    const int64_t run = starts_.shape.back();
    const int64_t stride = starts_.strides.back();
    int64_t start = first < run ? first * stride : starts_.PositionOf(first);
    int64_t left = run - (first < run ? first : first % run);
    Group group;
    group.adjacent = stride == 1 && left >= kCount<T>;
    if (left >= kCount<T>) {
      for (int q = 0; q < kCount<T>; ++q) {
        group.rows[q] = data_ + (start + q * stride) * parts_;
      }
      return group;
    }
    for (int q = 0; q < kCount<T>; ++q) {
      group.rows[q] = data_ + start * parts_;
      if (--left > 0) {
        start += stride;
      } else if (first + q + 1 < count_) {
        start = starts_.PositionOf(first + q + 1);
        left = run;
      }
    }
    return group;
  }

  template <typename Visit>
  HWY_INLINE void ForEachBlock(int64_t first, int64_t count,
                               Visit visit) const {
    constexpr int64_t kAhead = 2 * kElementsAtOnce;
    Group groups[kMostPanels];
    for (int64_t i = 0; i < count; ++i) {
      groups[i] = GroupAt(first + i * kCount<T>);
    }
    for (int64_t begin = 0; begin < extent_; begin += kElementsAtOnce) {
      const int64_t end = std::min(begin + kElementsAtOnce, extent_);
      for (int64_t i = 0; i < count; ++i) {
        // No hardware prefetcher follows so long a stride.
        for (int64_t j = begin + kAhead; j < std::min(end + kAhead, extent_);
             ++j) {
          __builtin_prefetch(groups[i].rows.back() + j * step_);
          if (i == 0) __builtin_prefetch(groups[i].rows[0] + j * step_);
        }
        visit(groups[i], i, begin, end);
      }
    }
  }

  HWY_INLINE void LoadAcross(const Group& group, int64_t begin, int64_t end,
                             Vector<T>* panel) const {
    const int64_t step = step_;
    const T* const first = group.rows[0];
    if (!group.adjacent) {
      for (int64_t j = begin; j < end; ++j) {
        for (int part = 0; part < parts_; ++part) {
          T* const lane = reinterpret_cast<T*>(panel + j * parts_ + part);
          for (int q = 0; q < kCount<T>; ++q) {
            lane[q] = group.rows[q][j * step + part];
          }
        }
      }
    } else if (real()) {
      for (int64_t j = begin; j < end; ++j) {
        panel[j] = LoadNumbers(first + j * step);
      }
    } else {
      for (int64_t j = begin; j < end; ++j) {
        hn::LoadInterleaved2(Tag<T>(), first + j * step, panel[2 * j],
                             panel[2 * j + 1]);
      }
    }
  }

  HWY_INLINE void StoreAcross(const Results results, int64_t begin, int64_t end,
                              const Group& group) const {
    const int64_t step = step_;
    T* const first = group.rows[0];
    if (!group.adjacent) {
      for (int64_t j = begin; j < end; ++j) {
        for (int part = 0; part < parts_; ++part) {
          T lane[kCount<T>];
          StoreNumbers(results(j * parts_ + part), lane);
          for (int q = 0; q < kCount<T>; ++q) {
            group.rows[q][j * step + part] = lane[q];
          }
        }
      }
    } else if (real()) {
      for (int64_t j = begin; j < end; ++j) {
        StoreNumbers(results(j), first + j * step);
      }
    } else {
      for (int64_t j = begin; j < end; ++j) {
        hn::StoreInterleaved2(results(2 * j), results(2 * j + 1), Tag<T>(),
                              first + j * step);
      }
    }
  }

  T* const data_;
  const int parts_;
  const int64_t extent_;
  const int64_t step_;  // In real numbers.
  Layout starts_;
  const int64_t count_;
};

// Mirrors all frequencies but the first and the last.
template <typename T>
void MirrorPanel(const FftPlan<T>& plan, Pair<T>* panel) {
  const Vector<T> weight = MirrorWeight<T>(plan.transform);
  for (const MirrorStep<T>& step :
       std::span(plan.mirror_steps->template as<MirrorStep<T>>(),
                 plan.transform.points() / 2)) {
    Mirror(All(step.factor), weight, panel[step.front], panel[step.back]);
  }
}

// Turns what was loaded from `lines` into the points() numbers to transform.
template <typename T>
void Prepare(const FftPlan<T>& plan, const Lines<T>& lines, Pair<T>* panel) {
  const Transform& transform = plan.transform;
  const int64_t points = transform.points();
  const Vector<T> zero = hn::Zero(Tag<T>());
  auto* const reals = reinterpret_cast<Vector<T>*>(panel);
  const int64_t needed = transform.input_extent() * (lines.real() ? 1 : 2);
  for (int64_t j = lines.reals(); j < needed; ++j) reals[j] = zero;

  if (transform.form != Transform::kToReal) {
    if (!lines.real() || transform.halves()) return;
    for (int64_t j = points - 1; j >= 0; --j) panel[j] = {reals[j], zero};
  } else if (transform.halves()) {
    panel[0] = {hn::Add(panel[0].real, panel[points].real),
                hn::Sub(panel[0].real, panel[points].real)};
    MirrorPanel(plan, panel);
  } else {
    panel[0].imag = zero;
    for (int64_t k = 1; k <= points / 2; ++k) {
      panel[points - k] = Conjugate(panel[k]);
    }
  }
}

// Turns the transformed numbers into the spectrum of a real signal.
template <typename T>
void FinishFromReal(const FftPlan<T>& plan, Pair<T>* panel) {
  if (plan.transform.halves()) {
    MirrorPanel(plan, panel);
    panel[plan.room] = {hn::Sub(panel[0].real, panel[0].imag),
                        hn::Zero(Tag<T>())};
    panel[0].real = hn::Add(panel[0].real, panel[0].imag);
  }
  panel[0].imag = hn::Zero(Tag<T>());
}

template <typename T>
void TwistPanel(const FftPlan<T>& plan, const Pair<T>* factors, int bits,
                Pair<T>* panel) {
  const int64_t points = plan.transform.points();
  const auto* const results = plan.results->template as<int32_t>();
  const int fine = 1 << bits;
  for (int64_t place = 1; place < points; ++place) {
    const int32_t k = results[place];
    panel[place] =
        panel[place] * (factors[k & (fine - 1)] * factors[fine + (k >> bits)]);
  }
}

// One call of TransformLines.
template <typename T>
class Sweep {
 public:
  Sweep(const FftPlan<T>& plan, const Tensor& from, const Tensor& to,
        const Twist* twist)
      : plan_(plan),
        from_(from),
        to_(to, to.mutable_data<T>()),
        pitch_(plan.room + 1) {
    if (plan.convolves()) spare_ = plan.room;
    if (twist == nullptr) return;
    twists_.emplace(twist->factors);
    twist_bits_ = twist->bits;
    spare_ = std::max(spare_, twists_->reals() / 2);
  }

  absl::Status Run(const Context& context) const {
    const int64_t panels = CeilDivide(from_.count(), kCount<T>);
    const int64_t fitting =
        std::min<int64_t>(kPanelsBytes / (pitch_ * sizeof(Pair<T>)),
                          panels / (4 * context.pool().threads()));
    const int64_t at_once = from_.dense() && to_.dense()
                                ? 1
                                : std::clamp<int64_t>(fitting, 1, kMostPanels);
    const int64_t share = at_once * pitch_ + spare_;
    const Work work{CeilDivide(panels, at_once),
                    (share + 8) * static_cast<int64_t>(sizeof(Pair<T>)) / 4};
    ABSL_ASSIGN_OR_RETURN(
        const std::shared_ptr<Buffer> scratch,
        context.Allocate(context.Workers(work) * share * sizeof(Pair<T>)));
    return context.ParallelFor(
        work, [&](int worker, int64_t begin, int64_t end) HWY_ATTR {
          for (int64_t i = begin * at_once; i < end * at_once; i += at_once) {
            RunPanels(i * kCount<T>, std::min(at_once, panels - i),
                      scratch->as<Pair<T>>() + worker * share);
          }
        });
  }

 private:
  void RunPanels(int64_t first, int64_t count, Pair<T>* panels) const {
    auto* const reals = reinterpret_cast<Vector<T>*>(panels);
    from_.Load(first, count, reals, 2 * pitch_);
    for (int64_t i = 0; i < count; ++i) {
      Compute(first + i * kCount<T>, panels + i * pitch_,
              panels + count * pitch_);
    }
    to_.Store(first, count, reals, 2 * pitch_,
              plan_.slots->template as<int32_t>(), plan_.transform.scale);
  }

  void Compute(int64_t first, Pair<T>* panel, Pair<T>* spare) const {
    Errands errands;
    if (from_.packed() && to_.packed()) {
      errands = {from_.AddressOf(first + kCount<T>), to_.AddressOf(first),
                 std::max(from_.panel_bytes(), to_.panel_bytes())};
    }
    Prepare(plan_, from_, panel);
    if (plan_.convolves()) {
      Convolve(plan_, panel, spare, errands);
    } else {
      RunPasses<T>(plan_.passes, panel, errands);
    }
    if (plan_.transform.form == Transform::kFromReal) {
      FinishFromReal(plan_, panel);
    }
    if (!twists_) return;
    twists_->Load(first, 1, reinterpret_cast<Vector<T>*>(spare), 0);
    TwistPanel(plan_, spare, twist_bits_, panel);
  }

  const FftPlan<T>& plan_;
  const Lines<T> from_;
  const Lines<T> to_;
  std::optional<Lines<T>> twists_;
  int twist_bits_ = 0;
  // Lengths in complex numbers: of a panel, and of the one that they share.
  const int64_t pitch_;
  int64_t spare_ = 0;
};

template <typename T>
absl::Status SweepLines(const Context& context, const FftPlan<T>& plan,
                        const Tensor& from, const Tensor& to,
                        const Twist* twist) {
  return Sweep<T>(plan, from, to, twist).Run(context);
}

template <typename T>
HWY_INLINE Pair<T> Reversed(Pair<T> x) {
  return {hn::Reverse(Tag<T>(), x.real), hn::Reverse(Tag<T>(), x.imag)};
}

template <typename T>
void MirrorLine(const Transform& transform, const MirrorRun<T>& run) {
  using Complex = std::complex<T>;
  const Vector<T> weight = MirrorWeight<T>(transform);
  const Pair<T> factor = All(run.factor);
  // A vector from `low` upwards, and one that ends before `high`.
  const auto convert = [&](int64_t j, const Complex* from, Complex* to,
                           int64_t low, int64_t high) HWY_ATTR {
    Pair<T> front = LoadNumbers(from + low);
    Pair<T> back = Reversed(LoadNumbers(from + high - kCount<T>));
    Mirror(factor * LoadNumbers(run.roots + j), weight, front, back);
    StoreNumbers(Reversed(back), to + high - kCount<T>);
    StoreNumbers(front, to + low);
  };
  int64_t low = run.first;
  int64_t high = transform.points() - run.first + 1;
  int64_t j = 0;
  for (; j + kCount<T> <= run.count; j += kCount<T>) {
    convert(j, run.from, run.to, low + j, high - j);
  }
  const int64_t rest = run.count - j;
  if (rest == 0) return;
  low += j;
  high -= run.count;
  Complex ends[2 * kCount<T>];
  std::copy_n(run.from + low, rest, ends);
  std::copy_n(run.from + high, rest, std::end(ends) - rest);
  convert(j, ends, ends, 0, 2 * kCount<T>);
  std::copy_n(std::end(ends) - rest, rest, run.to + high);
  std::copy_n(ends, rest, run.to + low);
}

}  // namespace
}  // namespace tensord::kernels::HWY_NAMESPACE::lanes
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensord::kernels {

template <typename T>
absl::Status TransformLines(const Context& context, const FftPlan<T>& plan,
                            const Tensor& from, const Tensor& to,
                            const Twist* twist) {
  HWY_EXPORT_T(Table, lanes::SweepLines<T>);
  return HWY_DYNAMIC_DISPATCH_T(Table)(context, plan, from, to, twist);
}

template <typename T>
void MirrorFrequencies(const Transform& transform, const MirrorRun<T>& run) {
  HWY_EXPORT_T(Table, lanes::MirrorLine<T>);
  HWY_DYNAMIC_DISPATCH_T(Table)(transform, run);
}

template absl::Status TransformLines(const Context&, const FftPlan<float>&,
                                     const Tensor&, const Tensor&,
                                     const Twist*);
template absl::Status TransformLines(const Context&, const FftPlan<double>&,
                                     const Tensor&, const Tensor&,
                                     const Twist*);
template void MirrorFrequencies(const Transform&, const MirrorRun<float>&);
template void MirrorFrequencies(const Transform&, const MirrorRun<double>&);

}  // namespace tensord::kernels
#endif  // HWY_ONCE
