#include "core/kernels/text/collection.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <utility>
#include <vector>

#include "core/runtime/overdraft.h"
#include "core/tensor/strings.h"

namespace tensord::kernels {
namespace {

// Less garbage is never worth a collection.
constexpr int64_t kLeastGarbage = 2048;
// Each round is two passes over the elements.
constexpr int kMostRounds = 24;

StringBlocks& BlocksOf(const Tensor& strings) {
  return *strings.buffer()->strings();
}

// Not mutable_data(): no string changes, so derived copies stay right.
absl::Span<StringElement> ElementsOf(const Tensor& strings) {
  return {strings.buffer()->as<StringElement>() + strings.layout().offset,
          static_cast<size_t>(strings.count())};
}

// The text that its elements point to, as often as they do.
int64_t ShownTextBytes(const Tensor& strings) {
  int64_t bytes = 0;
  VisitStrings(strings, [&](const StringElement& element) {
    bytes = SaturatingAdd(bytes, element.text_bytes());
  });
  return bytes;
}

// `bytes`, halved until the budget has room for it twice, but at least `least`.
int64_t WithinRoom(const Budget& budget, int64_t bytes, int64_t least) {
  while (bytes > least && budget.ShortOf(2 * bytes)) bytes /= 2;
  return std::max(bytes, least);
}

// It is in proportion to the tensor's size, so that collections cost O(1) for
// each byte that is written.
int64_t AllowedGarbage(const Tensor& strings) {
  const StringBlocks& blocks = BlocksOf(strings);
  const int64_t size =
      strings.bytes() + std::max<int64_t>(blocks.bytes() - blocks.garbage(), 0);
  return WithinRoom(strings.buffer()->budget(), size / 4,
                    std::max(size / 128, kLeastGarbage));
}

// How much of each block the elements need.
class Census {
 public:
  // Drops the blocks that they do not need at all.
  explicit Census(const Tensor& strings) : strings_(strings) {
    for (StringBlocks::Block& block : BlocksOf(strings).List()) {
      uses_.push_back({block->as<char>(), block->size(), std::move(block)});
    }
    for (const StringElement& element : ElementsOf(strings)) {
      if (element.is_inline()) continue;
      Use& use = UseOf(element);
      use.live = std::min(use.live + element.size(), use.cost());
    }
    std::erase_if(uses_, [](const Use& use) { return use.live == 0; });
    recent_ = 0;
    std::vector<StringBlocks::Block> kept;
    for (const Use& use : uses_) {
      kept.push_back(use.block);
      waste_ += use.waste();
    }
    BlocksOf(strings).Replace(kept);
  }

  int64_t waste() const { return waste_; }

  struct Choice {
    int64_t bytes = 0;  // To move.
    // Whether room ran out, and moving these will make more.
    bool unfinished = false;
  };

  // Marks the sparsest blocks, until the others waste no more than `goal`.
  Choice Choose(int64_t goal) {
    std::vector<Use*> sparse;
    int64_t live = 0;
    for (Use& use : uses_) {
      if (!use.IsWorthEmptying()) continue;
      sparse.push_back(&use);
      live += use.live;
    }
    std::ranges::sort(sparse, {}, [](const Use* use) {
      return static_cast<double>(use->live) / static_cast<double>(use->cost());
    });
    const Budget& budget = strings_.buffer()->budget();
    const int64_t room =
        WithinRoom(budget, live, OverdraftOn(budget.limit()) / 4);
    Choice choice;
    bool frees = true;
    int64_t waste = waste_;
    for (Use* use : sparse) {
      if (waste <= goal) break;
      if (choice.bytes + use->live > room) return {choice.bytes, frees};
      use->chosen = true;
      choice.bytes += use->live;
      waste -= use->waste();
      frees &= !use->shared();
    }
    return choice;
  }

  // Moves the strings of the marked blocks, which take `bytes`, to new ones.
  absl::Status Move(Context context, int64_t bytes) {
    context.set_overdraft(Overdraft::kAllowed);
    StringPacker packer(strings_);
    for (StringElement& element : ElementsOf(strings_)) {
      if (element.is_inline() || !UseOf(element).chosen) continue;
      ABSL_ASSIGN_OR_RETURN(element,
                            packer.Copy(context, element.view(), bytes));
    }
    return absl::OkStatus();
  }

 private:
  struct Use {
    int64_t cost() const { return size + StringBlocks::kOverhead; }
    int64_t waste() const { return cost() - live; }
    // Whether another tensor, or an undo, would still keep the block.
    bool shared() const { return block.use_count() > 2; }
    bool IsWorthEmptying() const {
      if (shared()) return waste() > live;
      return size > StringPacker::kLongestPacked ? live < size : waste() > 0;
    }

    const char* start;
    int64_t size;
    StringBlocks::Block block;
    int64_t live = 0;
    bool chosen = false;
  };

  // Neighbours mostly lie in one block.
  Use& UseOf(const StringElement& element) {
    const char* const text = element.view().data();
    const Use& recent = uses_[recent_];
    if (std::less()(text, recent.start) ||
        !std::less()(text, recent.start + recent.size)) {
      recent_ = std::ranges::upper_bound(uses_, text, {}, &Use::start) -
                uses_.begin() - 1;
    }
    return uses_[recent_];
  }

  const Tensor& strings_;
  std::vector<Use> uses_;  // By address.
  int64_t recent_ = 0;
  int64_t waste_ = 0;
};

}  // namespace

void AddGarbage(const Tensor& strings, int64_t bytes) {
  StringBlocks& blocks = BlocksOf(strings);
  blocks.set_garbage(SaturatingAdd(blocks.garbage(), bytes));
}

bool IsCollectionDue(const Tensor& tensor) {
  return IsString(tensor.dtype()) &&
         BlocksOf(tensor).garbage() > AllowedGarbage(tensor);
}

bool IsTextPinned(const Tensor& strings) {
  if (strings.buffer()->strings().use_count() > 1) return true;
  // As in Tensor::unique.
  std::atomic_thread_fence(std::memory_order_acquire);
  return false;
}

void CollectText(const Context& context, const Tensor& strings) {
  if (IsTextPinned(strings)) return;
  StringBlocks& blocks = BlocksOf(strings);
  bool go_on = true;
  for (int round = 1;; ++round) {
    Census census(strings);
    blocks.set_garbage(census.waste());
    const int64_t allowed = AllowedGarbage(strings);
    const Census::Choice choice =
        go_on ? census.Choose(allowed / 2) : Census::Choice();
    if (choice.bytes == 0) {
      // Else a little more garbage would bring on the next collection.
      if (census.waste() <= allowed) blocks.set_garbage(0);
      return;
    }
    go_on = census.Move(context, choice.bytes).ok() && choice.unfinished &&
            round < kMostRounds && context.CheckCancelled().ok();
  }
}

bool HoldsSpareText(const Tensor& tensor) {
  const int64_t beyond =
      HeldTextBytes(tensor) - tensor.bytes() - 2 * StringBlocks::kOverhead;
  return beyond > 0 && beyond / 2 > ShownTextBytes(tensor);
}

absl::Status DropSpareText(const Context& context, const Tensor& strings) {
  int64_t bytes = ShownTextBytes(strings);
  if (bytes > StringPacker::kBlockBytes) {
    CollectText(context, strings);
    return context.CheckCancelled();
  }
  // Copying so little is quicker than looking at the blocks of a large tensor.
  const StringBlocks::Held old = BlocksOf(strings).Share();
  BlocksOf(strings).Replace({});
  StringPacker packer(strings);
  for (StringElement& element : ElementsOf(strings)) {
    ABSL_ASSIGN_OR_RETURN(element, packer.Copy(context, element.view(), bytes));
  }
  return absl::OkStatus();
}

}  // namespace tensord::kernels
