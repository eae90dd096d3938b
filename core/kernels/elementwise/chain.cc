#include "core/kernels/elementwise/chain.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/kernels/copy/copy.h"
#include "core/kernels/copy/move.h"
#include "core/kernels/elementwise/node.h"
#include "core/kernels/simd/lookahead.h"
#include "core/kernels/simd/prefetch.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

int64_t WholeLines(int64_t bytes) { return RoundUp(bytes, kCacheLine); }

// Fewer elements than this are likely to be in the cache already.
constexpr int64_t kPrefetchFrom = 1 << 16;

// Such as a bias, which is gathered only once.
bool RepeatsShortRow(const Layout& layout) {
  return layout.rank() == 2 && layout.strides[0] == 0 &&
         layout.shape[1] < kTile;
}

// Whether reading it in order goes forward through memory and skips little, as
// with a matrix whose border is cut off.
bool IsNearlyDense(const Layout& layout) {
  int64_t span = 1;
  for (int axis = layout.rank() - 1; axis >= 0; --axis) {
    if (layout.strides[axis] < span) return false;
    span = layout.strides[axis] * layout.shape[axis];
  }
  return span - layout.count() <= span / 8;
}

// How many elements of a coalesced layout to gather at a time.
int64_t WindowFor(const Layout& layout, int64_t size) {
  if (layout.contiguous()) return 0;
  if (RepeatsShortRow(layout)) return kTile + layout.shape.back();
  // A transposed tensor needs enough rows at once to use its cache lines whole.
  constexpr int64_t kLargestBytes = 1 << 20;
  int64_t window = kTile;
  int64_t slab = layout.shape.back();
  for (int axis = layout.rank() - 2; axis >= 0 && slab <= kLargestBytes;
       --axis) {
    const int64_t stride = std::abs(layout.strides[axis]);
    if (stride != 0 && stride < std::abs(layout.strides.back()) &&
        stride * size < kCacheLine) {
      window =
          std::max({window, 4 * kTile,
                    std::min(slab * 2 * kCacheLine, kLargestBytes) / size});
    }
    slab *= layout.shape[axis];
  }
  return window;
}

}  // namespace

class Chain::Compiler {
 public:
  Compiler(const Context& context, Chain& chain, const Expression& root,
           absl::Span<const int> order)
      : context_(context), chain_(chain), shape_(root.shape()), order_(order) {}

  // Returns the operand's number; for a link, provisionally, the complement of
  // its index.
  absl::StatusOr<int> Add(const Expression& expression, Dtype dtype) {
    if (const Tensor* tensor = expression.tensor()) return AddTensor(*tensor);
    if (const Scalar* scalar = expression.scalar()) {
      Opaque<16> element;
      scalar->Write(dtype, &element);
      return AddConstant(&element, SizeOf(dtype));
    }
    const Expression::Node& node = *expression.node();
    for (const auto& [seen, number] : seen_) {
      if (seen == &node) return number;
    }
    ABSL_ASSIGN_OR_RETURN(const int number, AddNode(expression));
    seen_.emplace_back(&node, number);
    return number;
  }

  // Fixes the operands' numbers, and lays out the scratch.
  void Finish() {
    const auto reserve = [this](int64_t bytes) {
      return std::exchange(chain_.scratch_bytes_,
                           chain_.scratch_bytes_ + WholeLines(bytes));
    };
    ChoosePiece();
    ChoosePrefetches();
    const int64_t tile = std::min(kTile, chain_.count_);
    const int64_t piece = std::min(chain_.piece_, chain_.count_);
    for (Source& source : chain_.sources_) {
      if (source.constant) source.window = piece;
      source.scratch = reserve(source.window * source.size);
    }
    auto& links = chain_.links_;
    absl::InlinedVector<int, 8> last_use(links.size(), -1);
    for (int i = 0; i < std::ssize(links); ++i) {
      for (const int operand :
           absl::MakeSpan(links[i].operands).first(links[i].arity)) {
        if (operand < 0) last_use[~operand] = i;
      }
    }
    // A link takes over the scratch of one that is done with, so that few are
    // in use.
    absl::InlinedVector<int, 8> done;
    for (int i = 0; i < std::ssize(links); ++i) {
      Link& link = links[i];
      const auto reusable = std::ranges::find(
          done, link.size, [&](int j) { return links[j].size; });
      if (i == std::ssize(links) - 1) {
        link.scratch = reserve(tile * link.size);
      } else if (reusable == done.end()) {
        link.scratch = reserve(piece * link.size);
      } else {
        link.scratch = links[*reusable].scratch;
        done.erase(reusable);
      }
      for (int& operand : absl::MakeSpan(link.operands).first(link.arity)) {
        if (operand >= 0) continue;
        if (last_use[~operand] == i) {
          last_use[~operand] = -1;
          done.push_back(~operand);
        }
        operand = static_cast<int>(chain_.sources_.size()) + ~operand;
      }
    }
  }

 private:
  // Without loops, a whole tile is handed on.
  void ChoosePiece() {
    int64_t widest = 1;
    for (const Source& source : chain_.sources_)
      widest = std::max(widest, source.size);
    for (const Link& link : chain_.links_) widest = std::max(widest, link.size);
    chain_.piece_ =
        chain_.links_.empty() ? kTile : std::max(kPiece, kTile / widest);
  }

  void ChoosePrefetches() {
    const auto large = [](const Source& source) {
      return !source.constant &&
             source.tensor.layout().Unbroadcast().count() >= kPrefetchFrom;
    };
    if (chain_.count_ < kPrefetchFrom) return;
    const bool alone = std::ranges::count_if(chain_.sources_, large) == 1;
    for (Source& source : chain_.sources_) {
      if (!large(source) || source.tensor.strides().back() != 1) continue;
      source.prefetch = alone && IsNearlyDense(source.tensor.layout())
                            ? Prefetch::kChunk
                            : Prefetch::kNear;
    }
  }

  absl::StatusOr<int> AddNode(const Expression& expression) {
    const Expression::Node& node = *expression.node();
    if (node.loop == nullptr)
      return Error(Reason::kInternal, "a placeholder has no elements");
    if (node.type.count() < chain_.count_) {
      ABSL_ASSIGN_OR_RETURN(const Tensor part, Evaluate(context_, expression));
      return AddTensor(part);
    }
    Link link{.loop = node.loop,
              .detecting = node.detecting,
              .alarm = node.alarm,
              .name = node.name,
              .arity = static_cast<int>(node.operands.size()),
              .size = SizeOf(node.type.dtype)};
    for (int i = 0; i < link.arity; ++i) {
      ABSL_ASSIGN_OR_RETURN(link.operands[i],
                            Add(node.operands[i], node.operand_dtypes[i]));
    }
    // A link that is there already is not repeated, such as the second cast in
    // the product of a half with itself.
    auto& links = chain_.links_;
    for (int i = 0; i < std::ssize(links) && link.detecting == nullptr; ++i) {
      if (links[i].loop == link.loop && links[i].operands == link.operands)
        return ~i;
    }
    links.push_back(link);
    return ~static_cast<int>(links.size() - 1);
  }

  int AddConstant(const void* element, int64_t size) {
    auto& sources = chain_.sources_;
    for (int i = 0; i < std::ssize(sources); ++i) {
      if (sources[i].constant && sources[i].size == size &&
          std::memcmp(&sources[i].element, element, size) == 0) {
        return i;
      }
    }
    Source& source = sources.emplace_back();
    source.size = size;
    source.constant = true;
    std::memcpy(&source.element, element, size);
    return static_cast<int>(sources.size()) - 1;
  }

  int AddTensor(const Tensor& tensor) {
    Layout layout;
    if (order_.empty() && tensor.count() == chain_.count_) {
      layout = tensor.layout().Coalesced();
    } else {
      layout = tensor.layout().BroadcastTo(shape_);
      layout = (order_.empty() ? layout : layout.Permuted(order_)).Coalesced();
    }
    if (layout.rank() == 1 && layout.strides[0] == 0) {
      return AddConstant(tensor.data(), SizeOf(tensor.dtype()));
    }
    auto& sources = chain_.sources_;
    for (int i = 0; i < std::ssize(sources); ++i) {
      const Tensor& other = sources[i].tensor;
      if (other.buffer() == tensor.buffer() &&
          other.dtype() == tensor.dtype() && other.layout() == layout) {
        return i;
      }
    }
    Source& source = sources.emplace_back();
    source.size = SizeOf(tensor.dtype());
    source.window = std::min(WindowFor(layout, source.size), chain_.count_);
    source.tensor = tensor.View(std::move(layout));
    return static_cast<int>(sources.size()) - 1;
  }

  const Context& context_;
  Chain& chain_;
  const ShapeView shape_;
  const absl::Span<const int> order_;
  absl::InlinedVector<std::pair<const Expression::Node*, int>, 8> seen_;
};

absl::StatusOr<Chain> Chain::Compile(const Context& context,
                                     Expression expression,
                                     absl::Span<const int> order) {
  ABSL_RETURN_IF_ERROR(expression.status());
  // Let go of before returning, so that the chain may be its tensors' only
  // holder.
  const Expression root = std::move(expression);
  absl::StatusOr<Chain> chain(std::in_place);
  chain->dtype_ = root.dtype();
  chain->count_ = CountOf(root.shape());
  if (chain->count_ == 0) return chain;
  Compiler compiler(context, *chain, root, order);
  ABSL_RETURN_IF_ERROR(compiler.Add(root, root.dtype()).status());
  compiler.Finish();
  return chain;
}

absl::Status Chain::ParallelFor(
    const Context& context, Work work, int64_t spare_bytes,
    absl::FunctionRef<void(Cursor&, int64_t, int64_t)> body) const {
  const int workers = context.Workers(work);
  // Or a loop over scratch would prefetch lines that the next worker writes.
  const int64_t gap = workers > 1 ? kPrefetchDistance : 0;
  const int64_t bytes_each = scratch_bytes_ + WholeLines(spare_bytes) + gap;
  alignas(kCacheLine) std::byte on_stack[2048];
  std::byte* scratch = on_stack;
  std::shared_ptr<Buffer> buffer;
  if (bytes_each * workers > std::ssize(on_stack)) {
    ABSL_ASSIGN_OR_RETURN(buffer, context.Allocate(bytes_each * workers));
    scratch = buffer->data();
  }
  return context.ParallelFor(work, [&](int worker, int64_t begin, int64_t end) {
    Cursor cursor(*this, scratch + worker * bytes_each);
    body(cursor, begin, end);
  });
}

const Tensor* Chain::ReusableTensor() const {
  for (const Source& source : sources_) {
    const Tensor& tensor = source.tensor;
    if (!source.constant && source.window == 0 &&
        source.size == SizeOf(dtype_) &&
        tensor.buffer()->size() == tensor.bytes() && tensor.unique()) {
      return &tensor;
    }
  }
  return nullptr;
}

bool Chain::detects() const {
  return std::ranges::any_of(
      links_, [](const Link& link) { return link.detecting != nullptr; });
}

std::string Chain::Text() const {
  return absl::StrJoin(links_, ", ", [](std::string* text, const Link& link) {
    text->append(link.name);
  });
}

Chain::Cursor::Cursor(const Chain& chain, std::byte* scratch)
    : chain_(chain),
      scratch_(scratch),
      pieces_(chain.sources_.size() + chain.links_.size()),
      feeds_(chain.sources_.size()) {
  for (const Source& source : chain.sources_) {
    if (source.constant) {
      Splat(&source.element, source.size, source.window,
            scratch + source.scratch);
    }
  }
  for (size_t i = 0; i < chain.links_.size(); ++i) {
    pieces_[chain.sources_.size() + i] = scratch + chain.links_[i].scratch;
  }
}

inline const std::byte* Chain::Cursor::Fetch(int index, int64_t begin,
                                             int64_t count, int64_t horizon) {
  const Source& source = chain_.sources_[index];
  if (source.constant) return scratch_ + source.scratch;
  Feed& feed = feeds_[index];
  feed.step = chain_.piece_ * source.size;
  feed.cold = source.prefetch == Prefetch::kChunk &&
              (horizon - begin - count) * source.size >= kLeastAhead;
  if (source.window != 0) return Gather(index, begin, count, horizon);
  return source.tensor.data() + begin * source.size;
}

const std::byte* Chain::Cursor::Gather(int index, int64_t begin, int64_t count,
                                       int64_t horizon) {
  const Source& source = chain_.sources_[index];
  const Tensor& tensor = source.tensor;
  Feed& feed = feeds_[index];
  std::byte* const gathered = scratch_ + source.scratch;
  const int64_t run = tensor.shape().back();
  const int64_t stride = tensor.strides().back();
  const std::byte* const first =
      tensor.buffer()->data() + tensor.layout().PositionOf(begin) * source.size;
  if ((stride == 0 || stride == 1) && begin % run + count <= run) {
    if (stride == 1) return first;
    if (feed.repeated != first) {
      Splat(first, source.size, std::min(chain_.piece_, run), gathered);
      feed = {.repeated = first};
    }
    feed.step = 0;
    return gathered;
  }
  if (std::exchange(feed.cold, false)) LookAhead(first, count * source.size);
  if (RepeatsShortRow(tensor.layout())) {
    if (feed.end == 0) {
      feed.end = source.window;
      CopyRange(tensor, 0, feed.end, gathered);
    }
    return gathered + begin % run * source.size;
  }
  if (begin < feed.begin || begin + count > feed.end) {
    feed.repeated = nullptr;
    feed.begin = begin;
    feed.end = source.window <= kTile
                   ? begin + count
                   : std::clamp(horizon, begin + count, begin + source.window);
    CopyRange(tensor, begin, feed.end - begin, gathered);
  }
  return gathered + (begin - feed.begin) * source.size;
}

template <bool kStreaming>
void Chain::Cursor::Compute(int64_t count, std::byte* output) {
  const absl::Span<const Source> sources = chain_.sources_;
  const absl::Span<const Link> links = chain_.links_;
  const Feed* const feeds = feeds_.data();
  const std::byte** const pieces = pieces_.data();
  const int64_t size = links.back().size;
  // A piece of several sources is more lines than a core can wait for at once,
  // so it is asked for a share before each loop, or else not at all. Asking for
  // only some of its lines stops Zen's own prefetcher, and doubles the time.
  const int64_t loops = std::ssize(links) + (kStreaming ? 1 : 0);
  const int64_t streams =
      std::ranges::count(sources, Prefetch::kNear, &Source::prefetch);
  const bool near = streams == 1 || (streams > 1 && loops > 1);
  const int64_t share =
      near ? RoundUp(CeilDivide(chain_.piece_, loops), kCacheLine) : 0;
  for (int64_t done = 0;;) {
    const int64_t length = std::min(chain_.piece_, count - done);
    for (size_t i = 0; i < sources.size(); ++i) {
      if (feeds[i].cold) LookAhead(pieces[i], length * sources[i].size);
    }
    int64_t asked = near ? 0 : length;
    const auto prefetch = [&](int64_t most) {
      const int64_t count = std::min(most, length - asked);
      for (size_t i = 0; count > 0 && i < sources.size(); ++i) {
        if (sources[i].prefetch == Prefetch::kNear)
          PrefetchAhead(pieces[i] + asked * sources[i].size,
                        count * sources[i].size);
      }
      asked += count;
    };
    std::byte* result = nullptr;
    for (const Link& link : links) {
      prefetch(share);
      const void* inputs[kMaxArity];
      for (int i = 0; i < link.arity; ++i) inputs[i] = pieces[link.operands[i]];
      result = !kStreaming && &link == &links.back() ? output + done * size
                                                     : scratch_ + link.scratch;
      if (link.detecting == nullptr) {
        link.loop(inputs, result, length);
      } else {
        link.alarm.Raise(link.detecting(inputs, result, length));
      }
    }
    if (kStreaming) {
      prefetch(share);
      StreamBytes(result, output + done * size, length * size);
    }
    done += length;
    if (done == count) return;
    for (size_t i = 0; i < sources.size(); ++i) pieces[i] += feeds[i].step;
  }
}

const std::byte* Chain::Cursor::Read(int64_t begin, int64_t count,
                                     int64_t horizon, std::byte* output) {
  for (size_t i = 0; i < feeds_.size(); ++i)
    pieces_[i] = Fetch(i, begin, count, horizon);
  if (chain_.links_.empty()) {
    if (feeds_[0].cold) LookAhead(pieces_[0], count * chain_.sources_[0].size);
    return pieces_[0];
  }
  if (output == nullptr) output = scratch_ + chain_.links_.back().scratch;
  Compute</*kStreaming=*/false>(count, output);
  return output;
}

Stretch Chain::Cursor::Peek(int64_t begin, int64_t count, int64_t horizon) {
  if (!chain_.links_.empty()) return {Read(begin, count, horizon)};
  const std::byte* const data = Fetch(0, begin, count, horizon);
  return {data, feeds_[0].cold};
}

Stretch Chain::Cursor::Hold(int64_t begin, int64_t count, int64_t horizon,
                            std::byte* room) {
  if (!chain_.links_.empty()) return {Read(begin, count, horizon, room)};
  const Stretch tile = Peek(begin, count, horizon);
  const bool gathered = std::less_equal<const void*>()(scratch_, tile.data) &&
                        std::less<const void*>()(tile.data, spare());
  if (!gathered) return tile;
  return {std::memcpy(room, tile.data, count * chain_.sources_[0].size)};
}

void Chain::Cursor::Stream(int64_t begin, int64_t count, int64_t horizon,
                           std::byte* output) {
  for (size_t i = 0; i < feeds_.size(); ++i)
    pieces_[i] = Fetch(i, begin, count, horizon);
  Compute</*kStreaming=*/true>(count, output);
}

}  // namespace tensord::kernels
