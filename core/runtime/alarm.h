// How a step learns that one of its elements had no right answer in its dtype,
// and was given a stand-in.

#ifndef TENSORD_CORE_RUNTIME_ALARM_H_
#define TENSORD_CORE_RUNTIME_ALARM_H_

#include <atomic>
#include <cstdint>

namespace tensord::inline runtime {

// A set of the bits below.
using Hazards = uint8_t;

// NaN, or a float beyond the range of an integer dtype, is cast to that.
inline constexpr Hazards kInvalidCast = 1;
// An integer is divided by 0.
inline constexpr Hazards kDivisionByZero = 2;
// The lowest integer of a dtype is divided by -1.
inline constexpr Hazards kIntegerOverflow = 4;
// An integer is raised to a negative power.
inline constexpr Hazards kNegativePower = 8;

// Any thread may raise it. An op hands it only to the arithmetic that its step
// asks for, and not to what the op does for its own ends.
class Alarm {
 public:
  // One that nobody hears.
  Alarm() = default;
  // Adds to `met`, which must outlive all work that holds the alarm.
  explicit Alarm(Hazards& met) : met_(&met) {}

  bool armed() const { return met_ != nullptr; }

  void Raise(Hazards hazards) const {
    if (hazards == 0 || !armed()) return;
    const std::atomic_ref met(*met_);
    // Data that is all NaN must not make the threads fight over a cache line.
    if ((hazards & ~met.load(std::memory_order_relaxed)) == 0) return;
    met.fetch_or(hazards, std::memory_order_relaxed);
  }

 private:
  Hazards* met_ = nullptr;
};

}  // namespace tensord::inline runtime

#endif  // TENSORD_CORE_RUNTIME_ALARM_H_
