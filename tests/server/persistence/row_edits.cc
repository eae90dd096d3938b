#include "tests/server/persistence/row_edits.h"

#include "core/kernels/copy/copy.h"
#include "core/tensor/strings.h"

namespace tensord::sessions {
namespace {

Tensor RowsOf(const Tensor& tensor, int64_t first, int64_t count) {
  return tensor.View(tensor.layout().Sliced(0, first, count));
}

auto Writing(int64_t first, const Tensor& rows) {
  return [=](const Context& context, const Tensor& target) {
    ShareStrings(rows, target);
    return kernels::Copy(context, rows, RowsOf(target, first, rows.shape()[0]));
  };
}

absl::Status WriteNothing(const Context&, const Tensor&) {
  return absl::OkStatus();
}

}  // namespace

RowEdits::RowEdits(Shape shape)
    : shape_(std::move(shape)), width_(CountOf(ShapeView(shape_).subspan(1))) {
  patch_.Add({shape_, /*overwrites=*/false, WriteNothing});
}

RowEdits& RowEdits::Set(int64_t first, const Tensor& rows) {
  patch_.Add({shape_, /*overwrites=*/true, Writing(first, rows),
              [begin = first * width_, count = rows.count()](
                  kernels::VisitRun visit) { visit(begin, count); }});
  return *this;
}

RowEdits& RowEdits::Append(const Tensor& rows) {
  const int64_t first = std::exchange(shape_[0], shape_[0] + rows.shape()[0]);
  patch_.Add({shape_, /*overwrites=*/false, Writing(first, rows)});
  return *this;
}

RowEdits& RowEdits::Remove(int64_t row) {
  const int64_t last = --shape_[0];
  patch_.Add({shape_, /*overwrites=*/true,
              [=](const Context& context, const Tensor& target) {
                if (row == last) return absl::OkStatus();
                return kernels::Copy(context, RowsOf(target, last, 1),
                                     RowsOf(target, row, 1));
              },
              [row, last, width = width_](kernels::VisitRun visit) {
                visit(row * width, width);
                visit(last * width, width);
              }});
  return *this;
}

RowEdits& RowEdits::Truncate(int64_t rows) {
  const int64_t dropped = std::exchange(shape_[0], rows) - rows;
  patch_.Add({shape_, /*overwrites=*/true, WriteNothing,
              [begin = rows * width_, count = dropped * width_](
                  kernels::VisitRun visit) { visit(begin, count); }});
  return *this;
}

}  // namespace tensord::sessions
