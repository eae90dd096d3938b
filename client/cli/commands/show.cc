// Summarises a tensor. The server does the arithmetic, so only the summary
// travels.

#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/commands/commands.h"
#include "client/cli/files/number.h"
#include "client/cli/files/writer.h"

namespace tensord::cli {
namespace {

using client::Elementwise;
using client::Value;

// An O(1) copy under the handle, so that all programs see one version.
constexpr std::string_view kSnapshot = "$shown";
constexpr int kBins = 10;
constexpr int kBarWidth = 40;
constexpr int64_t kMapRows = 16;
constexpr int64_t kMapColumns = 64;

// Of the elements that are not NaN; of their magnitudes if they are complex.
struct Summary {
  v1::Tensor minimum, maximum;
  double mean = 0;
  int64_t nans = 0;
  int64_t finite = 0;
  double lowest_finite = 0, highest_finite = 0;
};

struct Bin {
  double from;
  int64_t count;
};

struct HeatMap {
  int64_t columns = 0;
  std::vector<double> means;  // Of blocks, row by row.
};

double ToDouble(const v1::Tensor& scalar) {
  return LoadElement(scalar.dtype(), scalar.data().data()).real;
}

class Inspector {
 public:
  Inspector(const client::Session& session, const v1::TensorInfo& tensor,
            absl::Duration timeout)
      : session_(session), tensor_(tensor), timeout_(timeout) {}

  absl::StatusOr<Summary> Summarise(int64_t count) const {
    client::Program program;
    const Value x = Reals(program);
    const Value nan = Elementwise(v1::Elementwise::FUNCTION_ISNAN, {x});
    const Value finite = Elementwise(v1::Elementwise::FUNCTION_ISFINITE, {x});
    // Integers need no stand-in, and stay exact without one.
    const auto only = [&](const Value& wanted, double otherwise) {
      return is_float() ? Where(wanted, x, otherwise) : x;
    };
    for (const Value& wanted : {~nan, finite}) {
      program.Fetch(Reduce(v1::Reduce::FUNCTION_MIN, only(wanted, INFINITY)));
      program.Fetch(Reduce(v1::Reduce::FUNCTION_MAX, only(wanted, -INFINITY)));
    }
    program.Fetch(Mean(program, only(~nan, 0), std::nullopt));
    program.Fetch(Reduce(v1::Reduce::FUNCTION_COUNT_NONZERO, nan));
    program.Fetch(Reduce(v1::Reduce::FUNCTION_COUNT_NONZERO, finite));
    ABSL_ASSIGN_OR_RETURN(const v1::ExecuteResponse response,
                          session_.Execute(program, {}, timeout_));
    const auto number = [&](int i) {
      return ToDouble(response.results(i).tensor());
    };
    return Summary{.minimum = response.results(0).tensor(),
                   .maximum = response.results(1).tensor(),
                   .mean = number(4) * (count / (count - number(5))),
                   .nans = static_cast<int64_t>(number(5)),
                   .finite = static_cast<int64_t>(number(6)),
                   .lowest_finite = number(2),
                   .highest_finite = number(3)};
  }

  // Equal bins over the finite elements; for integers, of a whole width.
  absl::StatusOr<std::vector<Bin>> Histogram(const Summary& summary) const {
    const double lowest = summary.lowest_finite;
    const double highest = summary.highest_finite;
    std::vector<Bin> bins;
    client::Program program;
    const Value x = Reals(program);
    const Value finite = Elementwise(v1::Elementwise::FUNCTION_ISFINITE, {x});
    for (int i = 0; i < kBins; ++i) {
      const double from =
          is_float() ? std::lerp(lowest, highest, 1.0 * i / kBins)
                     : lowest + i * std::ceil((highest - lowest + 1) / kBins);
      if (from > highest || (i > 0 && from == bins.back().from)) continue;
      bins.push_back({from});
      // As a tensor the bound stays f64; a number would be rounded to x's
      // dtype.
      const Value bound =
          program.Input(client::MakeTensor(std::vector{from}, {}));
      program.Fetch(
          Reduce(v1::Reduce::FUNCTION_COUNT_NONZERO, finite & (x >= bound)));
    }
    ABSL_ASSIGN_OR_RETURN(const v1::ExecuteResponse response,
                          session_.Execute(program, {}, timeout_));
    for (size_t i = 0; i < bins.size(); ++i) {
      bins[i].count = ToDouble(response.results(i).tensor());
      if (i > 0) bins[i - 1].count -= bins[i].count;
    }
    return bins;
  }

  absl::StatusOr<HeatMap> Map() const {
    client::Program program;
    // Each round averages bands of rows, and transposes.
    Value x = Reals(program);
    HeatMap map;
    for (const int axis : {0, 1}) {
      const int64_t extent = tensor_.shape(axis);
      const int64_t bands = map.columns =
          std::min(extent, axis == 0 ? kMapRows : kMapColumns);
      std::vector<Value> means;
      means.reserve(bands);
      for (int64_t i = 0; i < bands; ++i) {
        means.push_back(
            Mean(program,
                 Index(x, {client::Slice(extent * i / bands,
                                         extent * (i + 1) / bands)}),
                 0));
      }
      x = program.Apply(
          means, [](v1::Step& step) { step.mutable_stack()->set_axis(1); });
    }
    program.Fetch(x);
    ABSL_ASSIGN_OR_RETURN(const v1::ExecuteResponse response,
                          session_.Execute(program, {}, timeout_));
    ABSL_ASSIGN_OR_RETURN(
        map.means, client::Elements<double>(response.results(0).tensor()));
    return map;
  }

 private:
  bool is_float() const { return KindOf(tensor_.dtype()) >= NumberKind::kReal; }

  Value Reals(client::Program& program) const {
    const Value x = program.Stored(kSnapshot);
    return KindOf(tensor_.dtype()) == NumberKind::kComplex
               ? Elementwise(v1::Elementwise::FUNCTION_ABS, {x})
               : x;
  }

  static Value Mean(client::Program& program, const Value& x,
                    std::optional<int> axis) {
    return program.Apply({x}, [&](v1::Step& step) {
      step.mutable_reduce()->set_function(v1::Reduce::FUNCTION_MEAN);
      step.mutable_reduce()->set_dtype(v1::DTYPE_F64);
      if (axis) step.mutable_reduce()->mutable_axis()->add_values(*axis);
    });
  }

  const client::Session& session_;
  const v1::TensorInfo& tensor_;
  const absl::Duration timeout_;
};

std::string DrawHistogram(const std::vector<Bin>& bins) {
  const int64_t tallest = std::ranges::max(bins, {}, &Bin::count).count;
  std::vector<std::vector<std::string>> rows = {{"from", "count"}};
  for (const Bin& bin : bins) {
    std::string bar;
    for (int i = 0; i < std::ceil(1.0 * kBarWidth * bin.count / tallest); ++i)
      bar += "█";
    rows.push_back(
        {absl::StrFormat("%g", bin.from), absl::StrCat(bin.count), bar});
  }
  return Table(rows);
}

std::string DrawHeatMap(const HeatMap& map) {
  constexpr std::string_view kShades[] = {"·", "░", "▒", "▓", "█"};
  double lowest = INFINITY, highest = -INFINITY;
  for (const double mean : map.means) {
    if (!std::isfinite(mean)) continue;
    lowest = std::min(lowest, mean);
    highest = std::max(highest, mean);
  }
  if (lowest > highest) return "";
  std::string text = absl::StrFormat(
      "\nmeans of blocks, from %g (·) to %g (█)\n", lowest, highest);
  const double half_range =
      highest / 2 - lowest / 2;  // The whole may overflow.
  for (size_t i = 0; i < map.means.size(); ++i) {
    const double share =
        half_range > 0 ? (map.means[i] / 2 - lowest / 2) / half_range : 0;
    text += std::isfinite(map.means[i]) ? kShades[std::lround(share * 4)] : "?";
    if ((i + 1) % map.columns == 0) text += '\n';
  }
  return text;
}

std::string JsonNumber(double number) {
  return JsonValues(client::MakeTensor(std::vector{number}, {}));
}

absl::StatusOr<v1::TensorInfo> TakeSnapshot(const client::Session& session,
                                            const std::string& name) {
  ABSL_RETURN_IF_ERROR(
      SuggestTensor(session.GetTensorInfo(name).status(), session));
  client::Program program;
  program.Store(kSnapshot, program.Stored(name));
  ABSL_ASSIGN_OR_RETURN(const v1::ExecuteResponse response,
                        session.Execute(program));
  if (response.read().empty())
    return absl::InternalError("the server did not say which version it read");
  return response.read(0);
}

}  // namespace

absl::Status Show(const Invocation& invocation) {
  ABSL_ASSIGN_OR_RETURN(
      const client::Session session,
      invocation.OpenSession(invocation.Connect(), Invocation::kRead));
  ABSL_ASSIGN_OR_RETURN(const v1::TensorInfo tensor,
                        TakeSnapshot(session, invocation.operands[0]));
  ABSL_ASSIGN_OR_RETURN(const int64_t bytes,
                        client::ByteCount(tensor.dtype(), tensor.shape()));
  const int64_t count = bytes / client::ElementSize(tensor.dtype());
  const Inspector inspector(session, tensor, invocation.timeout);
  Summary summary;
  if (count > 0) {
    ABSL_ASSIGN_OR_RETURN(summary, inspector.Summarise(count));
  }
  std::vector<Bin> bins;
  if (summary.finite > 0) {
    ABSL_ASSIGN_OR_RETURN(bins, inspector.Histogram(summary));
  }
  const bool has_numbers = count > summary.nans;
  const int64_t infinities = count - summary.nans - summary.finite;

  if (invocation.json()) {
    std::vector<std::string> histogram;
    histogram.reserve(bins.size());
    for (const Bin& bin : bins) {
      histogram.push_back(JsonObject()
                              .Raw("from", JsonNumber(bin.from))
                              .Integer("count", bin.count)
                              .Finish());
    }
    std::cout
        << ToJson(tensor)
               .Integer("bytes", bytes)
               .Raw("min", has_numbers ? JsonValues(summary.minimum) : "null")
               .Raw("max", has_numbers ? JsonValues(summary.maximum) : "null")
               .Raw("mean", has_numbers ? JsonNumber(summary.mean) : "null")
               .Integer("nan_count", summary.nans)
               .Integer("infinity_count", infinities)
               .List("histogram", histogram)
               .Finish()
        << "\n";
    return absl::OkStatus();
  }

  std::vector<std::vector<std::string>> rows = {
      {"name", tensor.name()},
      {"dtype", client::DtypeName(tensor.dtype())},
      {"shape", JsonShape(tensor.shape())},
      {"size", ByteSize(bytes)},
      {"version", absl::StrCat(tensor.version())}};
  if (has_numbers) {
    const std::string of =
        KindOf(tensor.dtype()) == NumberKind::kComplex ? " magnitude" : "";
    rows.push_back({"min" + of, DisplayValues(summary.minimum, false)});
    rows.push_back({"max" + of, DisplayValues(summary.maximum, false)});
    rows.push_back({"mean" + of, absl::StrFormat("%g", summary.mean)});
  }
  rows.push_back({"NaNs", absl::StrCat(summary.nans)});
  if (infinities > 0) rows.push_back({"infinities", absl::StrCat(infinities)});
  std::cout << Table(rows);
  if (bins.empty()) return absl::OkStatus();
  std::cout << "\n" << DrawHistogram(bins);
  if (tensor.shape_size() == 2) {
    ABSL_ASSIGN_OR_RETURN(const HeatMap map, inspector.Map());
    std::cout << DrawHeatMap(map);
  }
  return absl::OkStatus();
}

}  // namespace tensord::cli
