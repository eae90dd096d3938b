#include "core/runtime/string_blocks.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"

namespace tensord::inline runtime {

// One block or another list, in front of the rest.
struct StringBlocks::Link {
  Link(Block block, Held joined, Held rest)
      : block(std::move(block)),
        joined(std::move(joined)),
        rest(std::move(rest)) {
    // Lists that are joined again and again could count beyond any integer.
    constexpr int64_t kMost = int64_t{1} << 60;
    const int64_t own = this->block ? this->block->size() + kOverhead
                                    : this->joined->bytes + kJoinBytes;
    bytes = std::min(own + (this->rest ? this->rest->bytes : 0), kMost);
  }
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  // The outermost call frees the others in turn, so that a long list cannot
  // overflow the stack.
  ~Link() {
    thread_local std::vector<Held>* waiting = nullptr;
    std::vector<Held> own;
    std::vector<Held>& queue = waiting ? *waiting : own;
    if (joined) queue.push_back(std::move(joined));
    if (rest) queue.push_back(std::move(rest));
    if (waiting) return;
    waiting = &own;
    while (!own.empty()) {
      const Held next = std::move(own.back());
      own.pop_back();
    }
    waiting = nullptr;
  }

  static constexpr int64_t kJoinBytes = 96;

  Block block;
  Held joined;
  Held rest;
  int64_t bytes;
};

namespace {

// A block, and the charge for its overhead.
struct ChargedBlock {
  explicit ChargedBlock(std::shared_ptr<Budget> budget)
      : budget(std::move(budget)) {}
  ChargedBlock(const ChargedBlock&) = delete;
  ChargedBlock& operator=(const ChargedBlock&) = delete;
  ~ChargedBlock() { budget->Refund(StringBlocks::kOverhead); }

  const std::shared_ptr<Budget> budget;
  std::shared_ptr<Buffer> buffer;
};

}  // namespace

absl::StatusOr<char*> StringBlocks::Allocate(const Context& context,
                                             int64_t bytes) {
  // If the context allows no overdraft, the allocation after this fails.
  ABSL_RETURN_IF_ERROR(context.Charge(kOverhead, Overdraft::kAllowed));
  const auto charged = std::make_shared<ChargedBlock>(context.shared_budget());
  ABSL_ASSIGN_OR_RETURN(charged->buffer, context.Allocate(bytes));
  const absl::MutexLock lock(mutex_);
  head_ = std::make_shared<Link>(Block(charged, charged->buffer.get()), nullptr,
                                 std::move(head_));
  return charged->buffer->as<char>();
}

StringBlocks::Held StringBlocks::Share() const {
  const absl::MutexLock lock(mutex_);
  return head_;
}

void StringBlocks::Add(Held blocks) {
  if (blocks == nullptr) return;
  const absl::MutexLock lock(mutex_);
  if (head_ == nullptr) {
    head_ = std::move(blocks);
  } else if (blocks != head_ && blocks != head_->joined &&
             blocks != head_->rest) {
    head_ =
        std::make_shared<Link>(nullptr, std::move(blocks), std::move(head_));
  }
}

int64_t StringBlocks::bytes() const {
  const absl::MutexLock lock(mutex_);
  return head_ ? head_->bytes : 0;
}

std::vector<StringBlocks::Block> StringBlocks::List() const {
  const Held head = Share();
  std::vector<Block> blocks;
  absl::flat_hash_set<const Link*> seen;
  for (std::vector<const Link*> lists = {head.get()}; !lists.empty();) {
    const Link* link = lists.back();
    lists.pop_back();
    for (; link && seen.insert(link).second; link = link->rest.get()) {
      if (link->block) blocks.push_back(link->block);
      if (link->joined) lists.push_back(link->joined.get());
    }
  }
  std::ranges::sort(blocks, {}, &Buffer::data);
  blocks.erase(std::ranges::unique(blocks).begin(), blocks.end());
  return blocks;
}

void StringBlocks::Replace(const std::vector<Block>& blocks) {
  Held list;
  for (const Block& block : blocks) {
    list = std::make_shared<Link>(block, nullptr, std::move(list));
  }
  const absl::MutexLock lock(mutex_);
  head_.swap(list);
}

}  // namespace tensord::inline runtime
