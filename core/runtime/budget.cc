#include "core/runtime/budget.h"

#include <utility>

#include "core/runtime/error.h"
#include "core/runtime/overdraft.h"

namespace tensord::inline runtime {

Budget::Budget(std::string name, int64_t limit, std::shared_ptr<Budget> parent)
    : name_(std::move(name)), limit_(limit), parent_(std::move(parent)) {}

absl::Status Budget::Charge(int64_t bytes, Overdraft overdraft) {
  const int64_t beyond =
      overdraft == Overdraft::kAllowed ? OverdraftOn(limit()) : 0;
  int64_t before = used();
  do {
    if (bytes - beyond > limit() - before) return Refusal(bytes);
  } while (!used_.compare_exchange_weak(before, before + bytes,
                                        std::memory_order_relaxed));
  if (!parent_) return absl::OkStatus();
  absl::Status status = parent_->Charge(bytes, overdraft);
  if (!status.ok()) used_.fetch_sub(bytes, std::memory_order_relaxed);
  return status;
}

void Budget::Refund(int64_t bytes) {
  used_.fetch_sub(bytes, std::memory_order_relaxed);
  if (parent_) parent_->Refund(bytes);
}

const Budget* Budget::ShortOf(int64_t bytes) const {
  if (bytes > limit() - used()) return this;
  return parent_ ? parent_->ShortOf(bytes) : nullptr;
}

bool Budget::IsWithin(const Budget& other) const {
  return this == &other || (parent_ && parent_->IsWithin(other));
}

absl::Status Budget::CheckCouldHold(int64_t bytes) const {
  if (bytes > limit()) return Refusal(bytes);
  return parent_ ? parent_->CheckCouldHold(bytes) : absl::OkStatus();
}

absl::Status Budget::Refusal(int64_t bytes) const {
  // The outer two are the whole server's, whose use is not for every caller to
  // know.
  const std::string use = parent_ && parent_->parent_
                              ? absl::StrCat(used(), " are in use")
                              : "too few are free";
  absl::Status status =
      Error(Reason::kMemoryLimit, "no room for ", bytes, " bytes: ", name_,
            " is ", limit(), " bytes, and ", use);
  status = WithDetail(std::move(status), "limit", name_);
  return WithDetail(std::move(status), "value", absl::StrCat(limit()));
}

}  // namespace tensord::inline runtime
