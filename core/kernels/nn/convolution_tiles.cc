#include "core/kernels/nn/convolution_tiles.h"

#include <algorithm>
#include <utility>

#include "core/kernels/matmul/gemm.h"
#include "core/runtime/rounding.h"

namespace tensord::kernels {
namespace {

// The multiplications in a tile. The fewest hide the microseconds that starting
// one takes. The usual take under a millisecond, for which the other threads
// may wait at the end. Up to the most, a tile still gets kAmplePixels, which
// repay fetching its weights.
constexpr int64_t kFewestProducts = 1 << 20;
constexpr int64_t kUsualProducts = 1 << 25;
constexpr int64_t kMostProducts = 1 << 27;
constexpr int64_t kAmplePixels = 64;
// What a tile reads and writes, and the weights of a block of channels, stay in
// the cache.
constexpr int64_t kCachedElements = 1 << 18;
constexpr int64_t kCachedWeights = 1 << 17;
// The channels that the widest kernels keep in registers.
constexpr int64_t kBlockMultiple = 64;
constexpr int kTilesPerThread = 4;

// Each form takes code of its own, which grows with the kernel, and holds its
// offsets in 32 bits.
constexpr int64_t kMostForms = 32;
constexpr int64_t kLongestKernel = 128;
constexpr int64_t kMostTaps = 1024;
constexpr int64_t kMostElements = 1 << 24;

// Whether padding fills no window from end to end, and the input ends before
// another window would fit.
bool IsRegular(const Window& w) {
  return w.input > 0 && w.output > 0 && w.padding >= 0 &&
         w.padding <= w.reach() && w.end_padding() > -w.stride &&
         w.end_padding() <= w.reach();
}

bool IsModerate(const ConvolutionShape& shape) {
  return shape.taps() <= kMostTaps &&
         std::ranges::all_of(shape.windows, [](const Window& w) {
           return w.kernel <= kLongestKernel && w.stride <= kLongestKernel &&
                  w.dilation <= kMostElements && IsRegular(w);
         });
}

// The weights of each channel on a side.
int64_t WeightsEach(const ConvolutionShape& shape, WindowSide side) {
  return shape.outputs * shape.inner() / shape.channels(side);
}

// Of the input or the output, whichever are more, padding included.
int64_t ElementsOf(const ConvolutionShape& shape) {
  int64_t count = shape.batch * shape.inputs;
  for (const Window& w : shape.windows) {
    count = SaturatingMultiply(count, w.output * w.stride + w.reach());
  }
  return std::max(count, CountOf(shape.output_shape()));
}

}  // namespace

Tensor WithAllAxes(const ConvolutionShape& shape, const Tensor& images) {
  Layout layout = images.layout();
  if (!shape.batched) layout = layout.Expanded(0);
  for (int axes = shape.axes; axes < 3; ++axes) layout = layout.Expanded(2);
  return images.View(layout.Moved(1, 4));
}

std::optional<ConvolutionTiles> ConvolutionTiles::Of(
    const ConvolutionShape& shape, Flow flow, int threads) {
  if (!IsModerate(shape)) return std::nullopt;
  ConvolutionTiles tiles(shape, flow);
  const int64_t block = tiles.ChooseBlock();
  if (tiles.CutInto(block, tiles.ChoosePixels(block, threads))) return tiles;
  return std::nullopt;
}

std::optional<ConvolutionTiles> ConvolutionTiles::OfPixels(
    const ConvolutionShape& shape, int64_t pixels) {
  ConvolutionTiles tiles(shape, Flow::kForward);
  if (IsModerate(shape) && tiles.CutInto(shape.outputs, pixels)) return tiles;
  return std::nullopt;
}

ConvolutionTiles::ConvolutionTiles(const ConvolutionShape& shape, Flow flow)
    : shape_(shape), flow_(flow) {
  const int64_t channels = shape.channels(SideWritten(flow));
  cuts_[kChannels].whole = {channels, channels};
  cuts_[kBatch].whole = {shape.batch, shape.batch};
  for (int i = 0; i < 3; ++i) cuts_[kDepth + i].whole = shape.windows[i];
}

int64_t ConvolutionTiles::Extent(int axis) const {
  return cuts_[axis].whole.*SideWritten(flow_);
}

ConvolutionTiles::Piece ConvolutionTiles::PieceOf(const Cut& cut,
                                                  int64_t index) const {
  const Window& whole = cut.whole;
  const int64_t begin = index * cut.step;
  const int64_t end = std::min(begin + cut.step, whole.*SideWritten(flow_));
  Window form = whole;
  if (flow_ == Flow::kForward) {
    const int64_t first = std::max<int64_t>(whole.At(begin, 0), 0);
    // It reads up to where the next window would end, so that an axis that is
    // not cut is read whole.
    form.input = std::min(whole.At(end, whole.kernel - 1), whole.input) - first;
    form.output = end - begin;
    form.padding = first - whole.At(begin, 0);
    return {first, form};
  }
  // The windows that reach the piece, or else the last one before it.
  const int64_t start = begin + whole.padding;
  const int64_t first = std::min(
      CeilDivide(std::max<int64_t>(start - whole.reach(), 0), whole.stride),
      start / whole.stride);
  form.input = end - begin;
  form.output =
      std::min(CeilDivide(end + whole.padding, whole.stride), whole.output) -
      first;
  form.padding = start - first * whole.stride;
  return {first, form};
}

int64_t ConvolutionTiles::ChooseBlock() const {
  const int64_t channels = Extent(kChannels);
  // Groups would each read their own channels, which are not adjacent.
  if (shape_.groups > 1) return channels;
  const int64_t most = RoundUp(
      CeilDivide(kCachedWeights, WeightsEach(shape_, SideWritten(flow_))),
      kBlockMultiple);
  return std::min(channels, EvenPiece(channels, most, kBlockMultiple));
}

int64_t ConvolutionTiles::ChoosePixels(int64_t block, int threads) const {
  const int64_t weights = block * WeightsEach(shape_, SideWritten(flow_));
  const bool forward = flow_ == Flow::kForward;
  const int64_t strides = shape_.Product(&Window::stride);
  // These two are for one pixel that is written.
  const int64_t products = CeilDivide(weights, forward ? 1 : strides);
  const int64_t elements =
      block + (forward ? shape_.inputs * strides : shape_.outputs / strides);
  const int64_t image = shape_.Product(SideWritten(flow_));
  const int64_t fewest = CeilDivide(kFewestProducts, products);
  const int64_t pieces =
      CeilDivide(threads == 1 ? 1 : threads * kTilesPerThread,
                 shape_.batch * CeilDivide(Extent(kChannels), block));
  // Where the weights outweigh the pixels, they are what is worth keeping.
  const int64_t cached = std::max(kCachedElements, 2 * weights) / elements;
  const int64_t brief =
      std::max(kUsualProducts / products,
               std::min(kAmplePixels, kMostProducts / products));
  return std::min({brief, cached, std::max(CeilDivide(image, pieces), fewest)});
}

bool ConvolutionTiles::CutInto(int64_t block, int64_t pixels) {
  cuts_[kChannels].step = block;
  for (int axis = kWidth; axis >= kBatch && pixels > 0; --axis) {
    // Only a tile that is whole along the inner axes can read its input where
    // it lies.
    const bool inner = axis > kAxes - shape_.axes;
    if (inner && 2 * pixels >= Extent(axis)) {
      pixels = std::max(pixels, Extent(axis));
    }
    // Pieces that begin a whole number of strides apart have one form.
    const int64_t stride =
        flow_ == Flow::kForward ? 1 : cuts_[axis].whole.stride;
    const int64_t multiple = pixels >= stride ? stride : 1;
    cuts_[axis].step = EvenPiece(Extent(axis), pixels, multiple);
    pixels /= Extent(axis);
  }
  for (int axis = 0; axis < kAxes; ++axis) {
    cuts_[axis].pieces = CeilDivide(Extent(axis), cuts_[axis].step);
    if (!ListForms(cuts_[axis])) return false;
  }
  return CombineForms();
}

bool ConvolutionTiles::ListForms(Cut& cut) const {
  for (int64_t index = 0; index < cut.pieces; ++index) {
    const Window form = PieceOf(cut, index).form;
    if (std::ranges::find(cut.forms, form) != cut.forms.end()) continue;
    if (!IsRegular(form) || std::ssize(cut.forms) == kMostForms) return false;
    cut.forms.push_back(form);
  }
  return true;
}

bool ConvolutionTiles::CombineForms() {
  int64_t count = 1;
  for (const Cut& cut : cuts_) count *= std::ssize(cut.forms);
  if (count > kMostForms) return false;
  for (int64_t number = 0; number < count; ++number) {
    std::array<Window, kAxes> parts;
    int64_t rest = number;
    for (int axis = kWidth; axis >= 0; --axis) {
      const auto& forms = cuts_[axis].forms;
      parts[axis] = forms[rest % std::ssize(forms)];
      rest /= std::ssize(forms);
    }
    ConvolutionShape form = shape_;
    form.batched = true;
    form.batch = parts[kBatch].input;
    (flow_ == Flow::kForward ? form.outputs : form.inputs) =
        parts[kChannels].input;
    // Some of oneDNN's fastest kernels do not take one axis.
    form.axes = std::max(form.axes, 2);
    form.windows = {parts[kDepth], parts[kHeight], parts[kWidth]};
    if (ElementsOf(form) > kMostElements) return false;
    forms_.push_back(form);
  }
  return true;
}

int64_t ConvolutionTiles::count() const {
  int64_t count = 1;
  for (const Cut& cut : cuts_) count *= cut.pieces;
  return count;
}

// The channels vary slowest, so that a thread keeps its weights for a while.
ConvolutionTiles::Tile ConvolutionTiles::operator[](int64_t number) const {
  Tile tile = {};
  int64_t forms = 1;
  int64_t pixels = 1;
  for (int axis = kWidth; axis >= 0; --axis) {
    const Cut& cut = cuts_[axis];
    const int64_t index = number % cut.pieces;
    number /= cut.pieces;
    const Piece piece = PieceOf(cut, index);
    tile.form += static_cast<int>(
        forms * (std::ranges::find(cut.forms, piece.form) - cut.forms.begin()));
    forms *= std::ssize(cut.forms);
    if (axis == kChannels) {
      tile.block = index;
    } else {
      tile.corner[axis - kBatch] = piece.first_read;
      tile.pixel += index * cut.step * pixels;
      pixels *= Extent(axis);
    }
  }
  return tile;
}

Shape ConvolutionTiles::BoxShape(int form) const {
  const ConvolutionShape& shape = forms_[form];
  const auto& [depth, height, width] = shape.windows;
  const WindowSide read = SideRead(flow_);
  return {shape.batch, depth.*read, height.*read, width.*read,
          shape.channels(read)};
}

Tensor ConvolutionTiles::BoxOf(const Tile& tile, const Tensor& images) const {
  Layout box = {BoxShape(tile.form), images.strides(), images.layout().offset};
  for (int i = 0; i < 4; ++i) box.offset += tile.corner[i] * box.strides[i];
  return images.View(std::move(box));
}

}  // namespace tensord::kernels
