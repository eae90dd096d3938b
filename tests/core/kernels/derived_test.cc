#include "core/tensor/derived.h"

#include <memory>
#include <vector>

#include "core/kernels/copy/copy.h"
#include "core/kernels/indexing/patch.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace tensord::kernels {
namespace {

using ::testing::ElementsAre;

constexpr int64_t kMiB = 1 << 20;

struct Packed : Derived {
  int64_t bytes() const override { return memory->size(); }
  std::shared_ptr<Buffer> memory;
};

struct Mended : Derived {
  int64_t bytes() const override { return 0; }
  bool Repair(const Buffer& source, ByteRange changed) override {
    changes.push_back(changed);
    first_bytes.push_back(source.as<uint8_t>()[changed.begin]);
    return true;
  }
  std::vector<ByteRange> changes;
  std::vector<int> first_bytes;
};

Tensor Rows(const Tensor& x, int64_t first, int64_t count) {
  return x.View(x.layout().Sliced(0, first, count));
}

// Fills a row of a matrix with 7, or adds one that is.
Edit SetRow(const Tensor& x, int64_t row) {
  const int64_t width = x.shape()[1];
  return {.shape = {std::max(x.shape()[0], row + 1), width},
          .overwrites = row < x.shape()[0],
          .apply =
              [=](const Context&, const Tensor& target) {
                std::fill_n(target.mutable_data<uint8_t>() + row * width, width,
                            7);
                return absl::OkStatus();
              },
          .footprint = [=](VisitRun visit) { visit(row * width, width); }};
}

class DerivedTest : public testing::Test {
 protected:
  Tensor Bytes(ShapeView shape) { return Bytes(context_, shape); }
  static Tensor Bytes(const Context& context, ShapeView shape) {
    return Full(context, Dtype::kU8, shape, Scalar(0)).value();
  }

  void Pack(const Tensor& view, int64_t bytes) { Pack(context_, view, bytes); }
  static void Pack(const Context& context, const Tensor& view, int64_t bytes) {
    auto packed = std::make_shared<Packed>();
    packed->memory = context.Allocate(bytes).value();
    DerivedSlot<Packed>::Of(view).Keep(std::move(packed));
  }
  static bool IsPacked(const Tensor& view) {
    return DerivedSlot<Packed>::Of(view).Find() != nullptr;
  }

  void Commit(Tensor& x, Edit edit) {
    Patch patch;
    patch.Add(std::move(edit));
    const Tensor prepared = patch.Prepare(context_, x).value();
    patch.Apply(context_, prepared, x.count());
    x = prepared;
  }

  Allocator allocator_;
  ThreadPool pool_{1};
  const std::shared_ptr<Budget> budget_ =
      std::make_shared<Budget>("memory_limit", 32 * kMiB);
  const Context context_{allocator_, budget_, pool_};
};

TEST_F(DerivedTest, EachViewKindAndVariantHasItsOwnCopy) {
  const Tensor layers = Bytes({12, 8});
  for (int i = 0; i < 12; ++i) Pack(Rows(layers, i, 1), 64);
  for (int i = 0; i < 12; ++i) EXPECT_TRUE(IsPacked(Rows(layers, i, 1)));
  const Tensor first = Rows(layers, 0, 1);
  EXPECT_FALSE(IsPacked(Rows(layers, 0, 2)));
  EXPECT_FALSE(IsPacked(Transposed(first)));
  EXPECT_FALSE(IsPacked(Tensor(Dtype::kI8, first.layout(), first.buffer())));
  EXPECT_EQ(DerivedSlot<Packed>::Of(first, {1}).Find(), nullptr);
  EXPECT_EQ(DerivedSlot<Mended>::Of(first).Find(), nullptr);
}

TEST_F(DerivedTest, TheFirstCopyToBeKeptStays) {
  const Tensor x = Bytes({4});
  const auto slot = DerivedSlot<Mended>::Of(x);
  const auto first = slot.Keep(std::make_shared<Mended>());
  EXPECT_EQ(slot.Keep(std::make_shared<Mended>()), first);
  EXPECT_EQ(slot.FindOrMake([] { return absl::InternalError(""); }).value(),
            first);
}

TEST_F(DerivedTest, CopiesAreChargedUntilTheirSourceGoes) {
  {
    const Tensor x = Bytes({4});
    Pack(x, kMiB);
    EXPECT_GT(budget_->used(), kMiB);
  }
  EXPECT_EQ(budget_->used(), 0);
}

TEST_F(DerivedTest, AWriteThatIsNoPatchDropsEveryCopy) {
  const Tensor x = Bytes({4, 8});
  DerivedSlot<Mended>::OfRows(x).Keep(std::make_shared<Mended>());
  x.mutable_data<uint8_t>()[0] = 1;
  EXPECT_EQ(DerivedSlot<Mended>::OfRows(x).Find(), nullptr);
}

TEST_F(DerivedTest, APatchDropsOnlyTheCopiesOfWhatItWrites) {
  Tensor layers = Bytes({3, 8});
  for (int i = 0; i < 3; ++i) Pack(Rows(layers, i, 1), 64);
  Pack(layers.View(layers.layout().Sliced(0, 2, 2, -1)), 64);
  Commit(layers, SetRow(layers, 1));
  EXPECT_TRUE(IsPacked(Rows(layers, 0, 1)));
  EXPECT_FALSE(IsPacked(Rows(layers, 1, 1)));
  EXPECT_TRUE(IsPacked(Rows(layers, 2, 1)));
  EXPECT_FALSE(IsPacked(layers.View(layers.layout().Sliced(0, 2, 2, -1))));
}

TEST_F(DerivedTest, ACopyIsRepairedFromWrittenAndAppendedRows) {
  constexpr int64_t kWidth = 64 << 10;
  Tensor x = Bytes({4, kWidth});
  const auto copy =
      DerivedSlot<Mended>::OfRows(x).Keep(std::make_shared<Mended>());
  Commit(x, SetRow(x, 2));
  Commit(x, SetRow(x, 4));
  EXPECT_EQ(DerivedSlot<Mended>::OfRows(x).Find(), copy);
  EXPECT_THAT(copy->changes, ElementsAre(ByteRange{2 * kWidth, 3 * kWidth},
                                         ByteRange{4 * kWidth, 5 * kWidth}));
  EXPECT_THAT(copy->first_bytes, ElementsAre(7, 7));
}

TEST_F(DerivedTest, AnAppendOverRowsThatWereCutOffDropsTheirCopy) {
  Tensor x = Bytes({4, 8});
  Pack(x, 64);
  x = Rows(x, 0, 3);
  const Buffer* const buffer = x.buffer().get();
  Commit(x, SetRow(x, 3));
  ASSERT_EQ(x.buffer().get(), buffer);
  EXPECT_FALSE(IsPacked(x));
}

TEST_F(DerivedTest, TheLeastRecentlyUsedGoWhenMemoryIsShort) {
  const Tensor x = Bytes({2, 8});
  const Tensor y = Bytes({8});
  Pack(Rows(x, 0, 1), 7 * kMiB);
  Pack(Rows(x, 1, 1), 7 * kMiB);
  Pack(y, 7 * kMiB);
  EXPECT_TRUE(IsPacked(Rows(x, 0, 1)));
  EXPECT_TRUE(context_.Allocate(16 * kMiB).ok());
  EXPECT_FALSE(IsPacked(Rows(x, 1, 1)));
  EXPECT_TRUE(IsPacked(y));
  EXPECT_TRUE(IsPacked(Rows(x, 0, 1)));
  EXPECT_TRUE(context_.Charge(20 * kMiB).ok());
  EXPECT_FALSE(IsPacked(y));
  EXPECT_TRUE(IsPacked(Rows(x, 0, 1)));
}

TEST_F(DerivedTest, AFullSessionDropsOnlyItsOwn) {
  const Context session(
      allocator_,
      std::make_shared<Budget>("session_memory_limit", 4 * kMiB, budget_),
      pool_);
  const Tensor others = Bytes({8});
  const Tensor own = Bytes(session, {8});
  Pack(others, 5 * kMiB);
  Pack(session, own, 2 * kMiB);
  const auto held = session.Allocate(3 * kMiB);
  EXPECT_TRUE(held.ok());
  EXPECT_FALSE(IsPacked(own));
  EXPECT_FALSE(session.Allocate(3 * kMiB).ok());
  EXPECT_TRUE(IsPacked(others));
}

TEST_F(DerivedTest, NoneGoesForARequestThatWouldStillNotFit) {
  const Tensor x = Bytes({8});
  Pack(x, 2 * kMiB);
  const Tensor held = Bytes({16 * kMiB});
  EXPECT_FALSE(context_.Allocate(18 * kMiB).ok());
  EXPECT_TRUE(IsPacked(x));
}

TEST_F(DerivedTest, EverNewViewsOfOneTensorDoNotFillMemory) {
  const Tensor x = Bytes({2000, 1});
  for (int i = 0; i < 40; ++i) Pack(Rows(x, i, 1), kMiB);
  EXPECT_LT(budget_->used(), 17 * kMiB);
  EXPECT_TRUE(IsPacked(Rows(x, 39, 1)));
  for (int i = 40; i < 1100; ++i) Pack(Rows(x, i, 1), 1);
  EXPECT_FALSE(IsPacked(Rows(x, 40, 1)));
}

}  // namespace
}  // namespace tensord::kernels
