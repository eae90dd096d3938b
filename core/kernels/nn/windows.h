// The geometry of convolutions and pooling.

#ifndef TENSORD_CORE_KERNELS_NN_WINDOWS_H_
#define TENSORD_CORE_KERNELS_NN_WINDOWS_H_

#include <array>
#include <cstdint>

#include "core/tensor/shape.h"

namespace tensord::kernels {

// How windows slide along one axis.
struct Window {
  int64_t input = 1;   // The axis's extent.
  int64_t output = 1;  // The number of windows.
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t padding = 0;  // Before the first element.
  int64_t dilation = 1;

  // Where element `tap` of a window lies; outside the axis, it is padding.
  int64_t At(int64_t window, int64_t tap) const {
    return window * stride - padding + tap * dilation;
  }
  // From a window's first element to its last.
  int64_t reach() const { return (kernel - 1) * dilation; }
  // After the last element; negative if no window reaches that.
  int64_t end_padding() const { return At(output - 1, kernel - 1) + 1 - input; }
  bool Holds(int64_t position) const {
    return position >= 0 && position < input;
  }

  friend bool operator==(const Window&, const Window&) = default;
};

// Back, a convolution is transposed: it reads something of the output's shape
// and writes something of the input's.
enum class Flow : uint8_t { kForward, kBack };

// Window::input or Window::output.
using WindowSide = int64_t Window::*;
inline WindowSide SideRead(Flow flow) {
  return flow == Flow::kForward ? &Window::input : &Window::output;
}
inline WindowSide SideWritten(Flow flow) {
  return flow == Flow::kForward ? &Window::output : &Window::input;
}

// A convolution whose parameters have been checked. Its weight is [outputs,
// inputs / groups, kernel...].
struct ConvolutionShape {
  bool batched = true;  // Whether its tensors have a batch axis.
  int64_t batch = 1;
  int64_t inputs = 0;  // Channels.
  int64_t outputs = 0;
  int64_t groups = 1;
  // The last `axes` of the windows are in use; the others have extent 1.
  int axes = 0;
  std::array<Window, 3> windows;

  int channel_axis() const { return batched ? 1 : 0; }

  int64_t channels(WindowSide side) const {
    return side == &Window::input ? inputs : outputs;
  }
  bool depthwise() const {
    return groups > 1 && groups == inputs && groups == outputs;
  }

  int64_t input_pixels() const { return Product(&Window::input); }
  int64_t output_pixels() const { return Product(&Window::output); }
  int64_t taps() const { return Product(&Window::kernel); }
  // The inner dimension of the product after im2col.
  int64_t inner() const { return taps() * (inputs / groups); }

  Shape input_shape() const { return ShapeOf(&Window::input); }
  Shape output_shape() const { return ShapeOf(&Window::output); }
  Shape weight_shape() const {
    return WithExtents({outputs, inputs / groups}, &Window::kernel);
  }

  int64_t Product(int64_t Window::* extent) const {
    return windows[0].*extent * windows[1].*extent * windows[2].*extent;
  }
  Shape ShapeOf(WindowSide side) const {
    return WithExtents(
        batched ? Shape{batch, channels(side)} : Shape{channels(side)}, side);
  }
  Shape WithExtents(Shape shape, int64_t Window::* extent) const {
    for (int i = 3 - axes; i < 3; ++i) shape.push_back(windows[i].*extent);
    return shape;
  }
};

}  // namespace tensord::kernels

#endif  // TENSORD_CORE_KERNELS_NN_WINDOWS_H_
