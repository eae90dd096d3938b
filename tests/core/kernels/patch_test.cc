#include "core/kernels/indexing/patch.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <string>

#include "core/kernels/copy/arrange.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/indexing/patched_part.h"
#include "core/kernels/indexing/selection.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/core/kernels/texts.h"

namespace tensord::kernels {
namespace {

constexpr int64_t kMiB = 1 << 20;

Tensor Rows(const Tensor& x, int64_t first, int64_t count) {
  return x.View(x.layout().Sliced(0, first, count));
}

// Of a vector of `count`, keeps `kept`. The last goes into `hole`, if any.
Edit Shrink(int64_t count, int64_t kept, int64_t hole = -1) {
  return {.shape = {kept},
          .apply =
              [=](const Context& context, const Tensor& target) {
                if (hole < 0) return absl::OkStatus();
                return Copy(context, Rows(target, count - 1, 1),
                            Rows(target, hole, 1));
              },
          .footprint =
              [=](VisitRun visit) {
                if (hole >= 0) visit(hole, 1);
                visit(kept, count - kept);
              }};
}

Edit Append(int64_t count, const Tensor& rows) {
  return {.shape = {count + rows.count()},
          .overwrites = false,
          .apply =
              [=](const Context& context, const Tensor& target) {
                return Copy(context, rows, Rows(target, count, rows.count()));
              },
          .text_bytes = HeldTextBytes(rows)};
}

Patch PatchOf(Edit edit) {
  Patch patch;
  patch.Add(std::move(edit));
  return patch;
}

// As in a server, edits are made on an overdraft and committed without one.
class PatchTest : public testing::Test {
 protected:
  PatchTest() { running_.set_overdraft(Overdraft::kAllowed); }
  void TearDown() override { EXPECT_EQ(budget_->used(), 0); }

  Tensor Vector(const Texts& texts) { return VectorOfTexts(running_, texts); }

  Edit Write(int64_t count, int64_t at, const Tensor& value) {
    const Tensor index = Tensor::Of(running_, Dtype::kI64, Scalar(at)).value();
    return Scatter(running_, {Dtype::kString, {count}},
                   SelectSlices(running_, Layout::RowMajor({count}),
                                index.View(Layout::RowMajor({1})), 0)
                       .value(),
                   value, Combine::kReplace)
        .value();
  }

  absl::Status Commit(Tensor& x, const Patch& patch) {
    ABSL_ASSIGN_OR_RETURN(const Tensor prepared, patch.Prepare(context_, x));
    patch.Apply(context_, prepared, x.count());
    x = prepared;
    return absl::OkStatus();
  }
  absl::Status Set(Tensor& x, int64_t at, const std::string& text) {
    return Commit(x, PatchOf(Write(x.count(), at, Vector({text}))));
  }

  // No two are equal.
  Texts Numbered(int count, int size) {
    Texts texts(count);
    for (std::string& text : texts) {
      text = std::to_string(++number_);
      text.resize(size, '.');
    }
    return texts;
  }

  Allocator allocator_;
  ThreadPool pool_{1};
  const std::shared_ptr<Budget> budget_ =
      std::make_shared<Budget>("memory_limit", 64 * kMiB);
  const Context context_{allocator_, budget_, pool_};
  Context running_ = context_;
  // NOLINTNEXTLINE(bugprone-random-generator-seed): failures must repeat.
  std::mt19937 random_{1};
  int number_ = 0;
};

TEST_F(PatchTest, EditsThatGrowShrinkAndOverwriteMatchAVector) {
  Texts texts = Numbered(40, 20);
  Tensor x = Vector(texts);
  for (int round = 0; round < 1500; ++round) {
    const Texts old_texts = texts;
    const Tensor reader = random_() % 4 == 0 ? x : Tensor();
    Patch patch;
    for (int edits = 1 + random_() % 4; edits > 0; --edits) {
      const int64_t count = std::ssize(texts);
      const Texts fresh = Numbered(1 + random_() % 2, 5 + random_() % 300);
      if (const int kind = random_() % 5; count < 2 || kind == 0) {
        patch.Add(Append(count, Vector(fresh)));
        texts.insert(texts.end(), fresh.begin(), fresh.end());
      } else if (const int64_t at = random_() % (count - 1); kind < 3) {
        patch.Add(Write(count, at, Vector({fresh[0]})));
        texts[at] = fresh[0];
      } else {
        patch.Add(Shrink(count, count - 1, at));
        texts[at] = texts.back();
        texts.pop_back();
      }
    }
    ASSERT_EQ(Commit(x, patch), absl::OkStatus());
    ASSERT_EQ(TextsOf(x), texts);
    if (reader.buffer()) ASSERT_EQ(TextsOf(reader), old_texts);
    ASSERT_LT(budget_->used(), 100'000);
  }
}

TEST_F(PatchTest, AnEmptyPatchNeitherWaitsNorCopies) {
  const Tensor x = Vector({"a"});
  const Tensor broadcast = x.View(x.layout().BroadcastTo({9}));
  const Patch patch = PatchOf(Append(9, Vector({})));
  EXPECT_FALSE(patch.WantsSoleOwnership(broadcast));
  EXPECT_EQ(patch.Prepare(context_, broadcast)->buffer(), x.buffer());
}

TEST_F(PatchTest, ADeleteThatIsNotCommittedLeavesNobodyItsRows) {
  const Tensor x = Vector({"a", "b", "c"});
  ASSERT_TRUE(PatchOf(Shrink(3, 2)).Prepare(context_, x).ok());
  Tensor start = Rows(x, 0, 2);
  ASSERT_TRUE(Commit(start, PatchOf(Append(2, Vector({"z"})))).ok());
  EXPECT_EQ(TextsOf(x), Texts({"a", "b", "c"}));
}

TEST_F(PatchTest, ATensorThatLosesMostRowsIsCopiedIfThereIsRoom) {
  const Tensor x = Full(context_, Dtype::kU8, {kMiB}, Scalar(7)).value();
  EXPECT_TRUE(PatchOf(Shrink(kMiB, kMiB / 2)).WantsSoleOwnership(x));
  const Patch patch = PatchOf(Shrink(kMiB, 100));
  EXPECT_FALSE(patch.WantsSoleOwnership(x));
  budget_->set_limit(kMiB + 1000);
  EXPECT_TRUE(patch.WantsSoleOwnership(x));
  EXPECT_EQ(patch.Prepare(context_, x)->buffer(), x.buffer());
}

TEST_F(PatchTest, APartOfAShrinkingTensorIsReadWithoutACopy) {
  constexpr int kCount = 70'000;
  const Texts texts = Numbered(kCount, 13);
  const Tensor x = Vector(texts);
  Patch patch = PatchOf(Append(kCount, Vector({"this goes to the front"})));
  patch.Add(Shrink(kCount + 1, kCount - 600, 0));
  PatchedPart part(x, patch);
  part.Include(0, 2);
  ASSERT_TRUE(part.worthwhile());
  EXPECT_EQ(
      TextsOf(*part.Read(
          context_, [](const Tensor& whole) { return Rows(whole, 0, 2); })),
      Texts({"this goes to the front", texts[1]}));
}

TEST_F(PatchTest, ANearlyFullSessionOverwritesStringsForEver) {
  // With the shorter strings, not even the elements could be copied.
  for (const auto [count, size] : {std::pair(8000, 24), std::pair(2000, 900)}) {
    for (const bool undoable : {false, true}) {
      budget_->set_limit(64 * kMiB);
      Texts texts = Numbered(count, size);
      Tensor x = Vector(texts);
      budget_->set_limit(budget_->used() * 10 / 9);
      for (int i = 0; i < 3000; ++i) {
        const int at = random_() % count;
        texts[at] = Numbered(1, size)[0];
        const Patch patch = PatchOf(Write(count, at, Vector({texts[at]})));
        const absl::StatusOr<Tensor> prepared = patch.Prepare(context_, x);
        ASSERT_EQ(prepared.status(), absl::OkStatus()) << size << ", " << i;
        const StringBlocks::Held undo =
            undoable ? x.buffer()->strings()->Share() : nullptr;
        patch.Apply(context_, *prepared, count);
      }
      EXPECT_EQ(TextsOf(x), texts);
    }
  }
}

TEST_F(PatchTest, EmptyingStringsGivesTheirMemoryBackAtOnce) {
  Tensor x = Vector(Numbered(3, kMiB));
  budget_->set_limit(budget_->used());
  for (int i = 0; i < 3; ++i) {
    ASSERT_EQ(Set(x, i, ""), absl::OkStatus());
    EXPECT_LT(budget_->used(), (2 - i) * kMiB + 10'000);
  }
}

TEST_F(PatchTest, TextOnAnOverdraftIsNotKept) {
  Tensor x = Vector({"a", std::string(9000, 'b')});
  budget_->set_limit(budget_->used() + 1000);
  EXPECT_EQ(ReasonOf(Vector(Numbered(1, 5000)).buffer()->Keep()),
            "MEMORY_LIMIT");
  EXPECT_EQ(ReasonOf(Set(x, 0, std::string(5000, 'c'))), "MEMORY_LIMIT");
  EXPECT_EQ(Set(x, 1, std::string(5000, 'c')), absl::OkStatus());
  EXPECT_LT(budget_->used(), budget_->limit());
}

TEST_F(PatchTest, SingleAppendsTakeLittleMoreThanTheirText) {
  Tensor x = Vector({});
  for (int i = 0; i < 5000; ++i) {
    ASSERT_TRUE(Commit(x, PatchOf(Append(i, Vector(Numbered(1, 40))))).ok());
  }
  EXPECT_LT(budget_->used(), 2 * 5000 * (16 + 40));
}

TEST_F(PatchTest, TheTextOfAppendsThatWereNotKeptIsCollected) {
  Tensor x = Vector(Texts(10'000));
  ASSERT_TRUE(Commit(x, PatchOf(Append(10'000, Vector({"room"})))).ok());
  for (int i = 0; i < 20; ++i) {
    {
      Tensor longer = x;
      const Patch patch = PatchOf(Append(10'001, Vector(Numbered(1, 30'000))));
      ASSERT_TRUE(Commit(longer, patch).ok());
      ASSERT_EQ(longer.buffer(), x.buffer());
    }
    ASSERT_TRUE(Set(x, 0, "a").ok());
    EXPECT_LT(HeldTextBytes(x), 45'000);
  }
}

TEST_F(PatchTest, PinnedTextOutlivesItsElements) {
  Tensor x = Vector({std::string(9000, 'a')});
  const StringElement old = StringAt(x, 0);
  const auto pin = x.buffer()->strings();
  ASSERT_TRUE(Set(x, 0, "").ok());
  EXPECT_GT(budget_->used(), 9000);
  EXPECT_EQ(old.view(), std::string(9000, 'a'));
}

TEST_F(PatchTest, TensorsThatTradeStringsDoNotHoldEachOther) {
  Tensor x = Vector(Numbered(2, 100));
  Tensor y = Vector(Numbered(2, 100));
  for (int i = 0; i < 1000; ++i) {
    ASSERT_TRUE(Commit(x, PatchOf(Write(2, i % 2, Rows(y, 0, 1)))).ok());
    ASSERT_TRUE(Commit(y, PatchOf(Write(2, i % 2, Rows(x, 1, 1)))).ok());
    ASSERT_LT(HeldTextBytes(x) + HeldTextBytes(y), 10'000);
  }
}

TEST_F(PatchTest, AStoredPartKeepsLittleMoreTextThanItShows) {
  for (const int step : {3, 500}) {
    Texts texts = Numbered(3000, 200);
    texts[0].resize(kMiB, '.');
    Tensor x = Vector(texts);
    x = Compact(context_, x.View(x.layout().Sliced(0, 1, 3000 / step, step)))
            .value();
    EXPECT_LT(budget_->used(), x.count() * 2 * 216);
    EXPECT_EQ(TextsOf(x).back(), texts[3001 - step]);
  }
}

TEST_F(PatchTest, RepeatsOfOneStringStayOneString) {
  const Tensor both = Vector({std::string(kMiB, 'a'), std::string(9000, 'b')});
  Tensor x = Tiled(context_, both, {1000}).value();
  for (int i = 0; i < 2000; i += 2) ASSERT_TRUE(Set(x, i, "").ok());
  EXPECT_LT(HeldTextBytes(x), 10'000);
}

TEST_F(PatchTest, ALongHistoryOfJoinsIsFreedWithoutRecursion) {
  const Tensor parts[] = {Vector(Numbered(1, 20)), Vector(Numbered(1, 20))};
  const Tensor x = Vector({""});
  for (int i = 0; i < 300'000; ++i) ShareStrings(parts[i % 2], x);
  EXPECT_EQ(x.buffer()->strings()->List().size(), 2);
}

}  // namespace
}  // namespace tensord::kernels
