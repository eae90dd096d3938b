// Cuts a convolution into tiles. Each is a small convolution of its own, which
// one thread finishes in about a millisecond and whose result stays in its
// cache. A tile writes some channels of a run of adjacent pixels.

#ifndef TENSORD_CORE_KERNELS_NN_CONVOLUTION_TILES_H_
#define TENSORD_CORE_KERNELS_NN_CONVOLUTION_TILES_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "core/kernels/nn/windows.h"
#include "core/tensor/tensor.h"

namespace tensord::kernels {

// `images` as [batch, depth, height, width, channels].
Tensor WithAllAxes(const ConvolutionShape& shape, const Tensor& images);

class ConvolutionTiles {
 public:
  struct Tile {
    int form;       // Its place among forms().
    int64_t block;  // Of the channels that are written.
    // The image and the position along each axis at which it starts to read.
    std::array<int64_t, 4> corner;
    int64_t pixel;  // The first that it writes.
  };

  // Gives nothing if some tile would be too large or too odd for generated
  // code: a very long kernel, a vast stride, or a window of padding alone.
  static std::optional<ConvolutionTiles> Of(const ConvolutionShape& shape,
                                            Flow flow, int threads);
  // Likewise, forward, for tiles of all channels and at most so many pixels.
  static std::optional<ConvolutionTiles> OfPixels(const ConvolutionShape& shape,
                                                  int64_t pixels);

  int64_t count() const;
  Tile operator[](int64_t number) const;

  // The few shapes that the tiles have. All are batched, with 2 or 3 axes.
  const std::vector<ConvolutionShape>& forms() const { return forms_; }

  // What `tile` reads of `images`, which are as WithAllAxes gives them.
  Tensor BoxOf(const Tile& tile, const Tensor& images) const;
  Shape BoxShape(int form) const;

  // Each block but the last has this many channels.
  int64_t block_channels() const { return cuts_[kChannels].step; }
  int64_t blocks() const { return cuts_[kChannels].pieces; }

 private:
  enum { kChannels, kBatch, kDepth, kHeight, kWidth, kAxes };

  // One axis of the result, in pieces of `step` positions. The channels and the
  // batch are axes whose windows have one element.
  struct Cut {
    Window whole;
    int64_t step = 1;
    int64_t pieces = 1;
    absl::InlinedVector<Window, 4> forms;
  };
  struct Piece {
    int64_t first_read;
    Window form;
  };

  ConvolutionTiles(const ConvolutionShape& shape, Flow flow);

  int64_t Extent(int axis) const;
  Piece PieceOf(const Cut& cut, int64_t index) const;
  int64_t ChooseBlock() const;
  int64_t ChoosePixels(int64_t block, int threads) const;
  bool CutInto(int64_t block, int64_t pixels);
  bool ListForms(Cut& cut) const;
  bool CombineForms();

  ConvolutionShape shape_;
  Flow flow_;
  std::array<Cut, kAxes> cuts_;
  std::vector<ConvolutionShape> forms_;
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_CONVOLUTION_TILES_H_
