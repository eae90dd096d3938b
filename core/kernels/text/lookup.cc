#include "core/kernels/text/lookup.h"

#include <algorithm>
#include <bit>
#include <bitset>
#include <utility>

#include "absl/hash/hash.h"
#include "core/kernels/sort/sort.h"
#include "core/kernels/text/meter.h"
#include "core/kernels/text/tiles.h"

namespace tensord::kernels {
namespace {

// A hash set with linear probing, laid out so that looking up a short string
// takes no branch that is hard to predict: a free slot holds some member, and a
// flag says whether any member has had to go past a slot.
class StringSet {
 public:
  // `members` must outlive it.
  static absl::StatusOr<StringSet> Of(const Context& context,
                                      const Tensor& members) {
    // A small set is kept sparse, so that few slots are ever passed.
    const int64_t count = members.count();
    const int64_t size = std::bit_ceil<uint64_t>(
        std::max(2 * count, std::min<int64_t>(32 * count, 2048)));
    StringSet set;
    ABSL_ASSIGN_OR_RETURN(set.memory_,
                          context.Allocate(size * (sizeof(StringElement) + 1)));
    set.mask_ = size - 1;
    set.slots_ = set.memory_->as<StringElement>();
    set.states_ = reinterpret_cast<State*>(set.slots_ + size);
    ABSL_RETURN_IF_ERROR(
        context.ParallelFor({size, 4}, [&](int, int64_t begin, int64_t end) {
          std::fill(set.slots_ + begin, set.slots_ + end, StringAt(members, 0));
          std::fill(set.states_ + begin, set.states_ + end, State::kFree);
        }));
    TextMeter meter(context);
    for (int64_t i = 0; i < count; ++i) {
      const StringElement& member = StringAt(members, i);
      if (!meter.Allows(kBytesOfAProbe + member.size())) break;
      set.Insert(member);
    }
    ABSL_RETURN_IF_ERROR(context.CheckCancelled());
    return set;
  }

  bool Contains(const StringElement& x, TextMeter& meter) const {
    if (x.is_inline()) {
      for (uint64_t slot = HashOf(x) & mask_;; slot = (slot + 1) & mask_) {
        const bool same = ((slots_[slot].head() ^ x.head()) |
                           (slots_[slot].tail() ^ x.tail())) == 0;
        if (states_[slot] != State::kPassed) [[likely]] {
          return same;
        }
        if (same) return true;
      }
    }
    if (!long_heads_[HeadBit(x)] || !meter.Allows(x.size())) return false;
    for (uint64_t slot = HashOf(x) & mask_;; slot = (slot + 1) & mask_) {
      if (slots_[slot] == x) return true;
      if (states_[slot] != State::kPassed) return false;
    }
  }

 private:
  enum class State : uint8_t { kFree, kTaken, kPassed };

  static constexpr int64_t kBytesOfAProbe = 64;
  static constexpr size_t kHeadBits = 4096;

  static uint64_t HashOf(const StringElement& x) {
    return x.is_inline() ? absl::HashOf(x.head(), x.tail())
                         : absl::HashOf(x.view());
  }
  static size_t HeadBit(const StringElement& x) {
    return absl::HashOf(x.head()) % kHeadBits;
  }

  void Insert(const StringElement& member) {
    uint64_t slot = HashOf(member) & mask_;
    for (; states_[slot] != State::kFree; slot = (slot + 1) & mask_) {
      if (slots_[slot] == member) return;
      states_[slot] = State::kPassed;
    }
    slots_[slot] = member;
    states_[slot] = State::kTaken;
    if (!member.is_inline()) long_heads_.set(HeadBit(member));
  }

  std::shared_ptr<Buffer> memory_;
  StringElement* slots_ = nullptr;
  State* states_ = nullptr;
  uint64_t mask_ = 0;
  // Rules out most long strings without reading their text.
  std::bitset<kHeadBits> long_heads_;
};

// answer(element, meter) for each of `values`.
template <typename T, typename Answer>
absl::StatusOr<Tensor> AnswerEach(const Context& context, const Tensor& values,
                                  int64_t cost, Answer answer) {
  ABSL_ASSIGN_OR_RETURN(Tensor answers,
                        Tensor::Allocate(context, kDtypeOf<T>, values.shape()));
  T* const out = answers.mutable_data<T>();
  ABSL_RETURN_IF_ERROR(context.ParallelFor(
      {values.count(), cost}, [&](int, int64_t begin, int64_t end) {
        StringReader reader(values, values.shape());
        TextMeter meter(context);
        ForEachTile(begin, end, [&](int64_t at, int64_t count) {
          const StringTile tile = reader.Read(at, count);
          for (int64_t i = 0; i < count; ++i) {
            out[at + i] = answer(tile[i], meter);
          }
        });
      }));
  return answers;
}

}  // namespace

absl::StatusOr<Tensor> StringsAreIn(const Context& context,
                                    const Tensor& values, const Tensor& set,
                                    bool invert) {
  ABSL_ASSIGN_OR_RETURN(const StringSet members, StringSet::Of(context, set));
  return AnswerEach<bool>(
      context, values, 8,
      [&members, invert](const StringElement& x, TextMeter& meter) {
        return members.Contains(x, meter) != invert;
      });
}

absl::StatusOr<Tensor> SearchSortedStrings(const Context& context,
                                           const Tensor& sorted,
                                           const Tensor& values, Side side) {
  return AnswerEach<int64_t>(
      context, values, 2 * OrderingCost(sorted.count()),
      [&](const StringElement& x, TextMeter& meter) {
        int64_t first = 0;
        for (int64_t last = sorted.count();
             first < last && meter.Allows(x.size());) {
          const int64_t middle = first + (last - first) / 2;
          const StringElement& there = StringAt(sorted, middle);
          if (side == Side::kLeft ? there < x : !(x < there)) {
            first = middle + 1;
          } else {
            last = middle;
          }
        }
        return first;
      });
}

}  // namespace tensord::kernels
