// Slow reads of strings, and of tensors that lose rows. ../patch_test.cc has
// the rest.

#include <list>
#include <random>
#include <string>
#include <vector>

#include "core/kernels/copy/copy.h"
#include "core/tensor/strings.h"
#include "tests/server/persistence/row_edits.h"
#include "tests/server/transaction_fixture.h"

namespace tensord::sessions {
namespace {

using persistence::SlowRead;

// "x" is a vector, each of whose elements stands for a number.
class SlowReadTest : public TransactionFixture {
 protected:
  // Some fit an element, and most need a block.
  static std::string TextOf(int64_t number) {
    return absl::StrCat(number, std::string(number % 7 * 30, '.'));
  }

  std::string BytesOf(int64_t number) const {
    if (dtype_ == Dtype::kI64) {
      return {reinterpret_cast<const char*>(&number), sizeof(number)};
    }
    const std::string text = TextOf(number);
    const uint32_t length = text.size();
    return std::string(reinterpret_cast<const char*>(&length), 4) + text;
  }

  Tensor Rows(const Numbers& numbers) {
    if (dtype_ == Dtype::kI64) return Vector(handle(), numbers);
    std::vector<std::string> texts;
    std::ranges::transform(numbers, std::back_inserter(texts), TextOf);
    const std::vector<std::string_view> views(texts.begin(), texts.end());
    return StringVector(ContextOf(handle()), views).value();
  }

  absl::Status Change(kernels::Change change) {
    const auto writer = Begun(handle(), {.reads = {"x"}, .stores = {"x"}});
    return Commit(handle(), *writer, std::move(change)).status();
  }

  std::unique_ptr<SlowRead> Download(Tensor tensor) {
    return std::make_unique<SlowRead>(std::move(tensor),
                                      handle().session().slow_reads());
  }

  // Reads views of "x" a few bytes at a time, while patches overwrite, append
  // and drop the rows at its end.
  void ExpectEveryReadToGetItsVersion() {
    options_.session_memory_limit = options_.memory_limit;
    Reopen();
    model_.resize(3000);
    std::ranges::generate(model_, [&] { return next_++; });
    ASSERT_EQ(Change(Rows(model_)), absl::OkStatus());
    std::list<Reader> readers;
    int finished = 0;
    for (int step = 0; step < 2000; ++step) {
      if (Below(20) == 0) readers.push_back(AnyReader());
      ASSERT_EQ(Change(AnyPatch()), absl::OkStatus());
      finished += readers.remove_if([&](Reader& reader) {
        const int64_t most = Below(6 * BytesOf(3).size());
        std::string bytes(std::min(most - most % reader.read->element_bytes(),
                                   std::ssize(reader.expected)),
                          '?');
        EXPECT_EQ(reader.read->Next(bytes.size(), bytes.data()),
                  absl::OkStatus());
        EXPECT_EQ(bytes, reader.expected.substr(0, bytes.size()));
        return reader.expected.erase(0, bytes.size()).empty();
      });
    }
    EXPECT_GT(finished, 50);
  }

  Dtype dtype_ = Dtype::kString;

 private:
  struct Reader {
    std::unique_ptr<SlowRead> read;
    std::string expected;
  };

  int64_t Below(int64_t bound) { return random_() % bound; }

  Reader AnyReader() {
    const Tensor x = Hold(handle(), "x");
    const Layout end = x.layout().Sliced(0, x.count() - 120, 120);
    const Layout layouts[] = {end, end.Sliced(0, 119, 40, -3),
                              end.Reshaped({10, 12}).value().Moved(0, 1),
                              end.Sliced(0, 90, 30).BroadcastTo({4, 30})};
    const Layout& layout = layouts[Below(std::ssize(layouts))];
    Reader reader{.read = Download(x.View(layout))};
    for (int64_t i = 0; i < layout.count(); ++i) {
      reader.expected += BytesOf(model_[layout.PositionOf(i)]);
    }
    EXPECT_EQ(reader.read->bytes(), reader.expected.size());
    return reader;
  }

  kernels::Patch AnyPatch() {
    RowEdits edits({std::ssize(model_)});
    for (int64_t left = Below(4); left >= 0; --left) {
      const int64_t row = std::ssize(model_) - 1 - Below(120);
      const int64_t action = Below(3);
      if (action == 0) {
        edits.Set(row, Rows({model_[row] = next_++}));
      } else if (action == 1) {
        edits.Append(Rows({model_.emplace_back(next_++)}));
      } else {
        edits.Remove(row);
        model_[row] = model_.back();
        model_.pop_back();
      }
    }
    return edits.Done();
  }

  std::mt19937 random_{7};  // NOLINT(bugprone-random-generator-seed)
  Numbers model_;
  int64_t next_ = 0;
};

TEST_F(SlowReadTest, NumbersAreThoseOfTheStartWhileRowsComeAndGo) {
  dtype_ = Dtype::kI64;
  ExpectEveryReadToGetItsVersion();
}

TEST_F(SlowReadTest, StringsAreThoseOfTheStartWhileRowsComeAndGo) {
  ExpectEveryReadToGetItsVersion();
}

TEST_F(SlowReadTest, RowsStayClaimedIfThePatchThatDropsThemIsNotApplied) {
  const Tensor x = Vector(handle(), {1, 2, 3, 4});
  const Tensor start = x.View(Layout::RowMajor({3}));
  const auto read = Download(x.View(Layout::RowMajor({1})));
  const Context context = ContextOf(handle());
  ASSERT_TRUE(handle()
                  .session()
                  .slow_reads()
                  ->PrepareInPlace(context, RowEdits({4}).Truncate(3).Done(), x)
                  .ok());

  const kernels::Patch append = RowEdits({3}).Append(One(9)).Done();
  append.Apply(context, append.Prepare(context, start).value(), 3);
  EXPECT_EQ(NumbersOf(x), Numbers({1, 2, 3, 4}));
}

// Its elements fill most of the session, so they cannot be copied either.
TEST_F(SlowReadTest, AReadEndsRatherThanKeepTextThatAWriteNeedsTheRoomOf) {
  constexpr int64_t kCount = 45'000;
  ASSERT_EQ(Change(Rows(Numbers(kCount, 0))), absl::OkStatus());
  const auto read = Download(Hold(handle(), "x"));
  Context context = ContextOf(handle());
  context.set_overdraft(Overdraft::kAllowed);
  for (int i = 0; i < 400; ++i) {
    const Tensor row =
        StringVector(context, {std::string(4000 + i, 'x')}).value();
    kernels::Patch patch;
    patch.Add({.shape = {kCount},
               .apply =
                   [row](const Context& context, const Tensor& target) {
                     return kernels::Copy(context, row,
                                          target.View(row.layout()));
                   },
               .footprint = [](kernels::VisitRun visit) { visit(0, 1); },
               .text_bytes = HeldTextBytes(row)});
    ASSERT_EQ(Change(std::move(patch)), absl::OkStatus());
  }
  char first = 0;
  EXPECT_THAT(read->Next(1, &first), FailsWith("SNAPSHOT_TOO_OLD"));
}

}  // namespace
}  // namespace tensord::sessions
