// Summarises a tensor. The server does the arithmetic, so only the summary
// travels.

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/stored_table.h"
#include "client/cli/files/number.h"
#include "client/cli/files/writer.h"

namespace tensord::cli {
namespace {

constexpr int kBins = 10;
constexpr int kBarWidth = 40;
constexpr int kLineWidth = 80;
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

double NumberAt(const v1::ExecuteResponse& response, int index) {
  const v1::Tensor& scalar = response.results(index).tensor();
  return LoadElement(scalar.dtype(), scalar.data().data()).real;
}

// Computes on "$shown", an O(1) copy, so that all programs see one version.
struct Inspector {
  absl::StatusOr<Summary> Summarise(int64_t count) const {
    // Integers need no stand-in, and stay exact without one.
    ABSL_ASSIGN_OR_RETURN(
        const auto response,
        Eval(is_float() ? R"(_nan = isnan(_x); _finite = isfinite(_x)
            min(where(_nan, inf, _x)); max(where(_nan, -inf, _x))
            min(where(_finite, _x, inf)); max(where(_finite, _x, -inf))
            mean(where(_nan, 0, _x), dtype=f64)
            count_nonzero(_nan); count_nonzero(_finite))"
                        : R"(_min = min(_x); _max = max(_x)
            _min; _max; _min; _max; mean(_x, dtype=f64); 0; _x.size)"));
    const auto number = [&](int i) { return NumberAt(response, i); };
    return Summary{.minimum = response.results(0).tensor(),
                   .maximum = response.results(1).tensor(),
                   .mean = number(4) * (count / (count - number(5))),
                   .nans = static_cast<int64_t>(number(5)),
                   .finite = static_cast<int64_t>(number(6)),
                   .lowest_finite = number(2),
                   .highest_finite = number(3)};
  }

  // Equal bins over the finite elements; for integers, of a whole width.
  absl::StatusOr<std::vector<Bin>> Histogram(double lowest,
                                             double highest) const {
    // As a tensor a bound stays f64; a number would be rounded to x's dtype.
    std::vector<double> bounds;
    std::string source = "_finite = isfinite(_x)";
    for (int i = 0; i < kBins; ++i) {
      const double from =
          is_float() ? std::lerp(lowest, highest, 1.0 * i / kBins)
                     : lowest + i * std::ceil((highest - lowest + 1) / kBins);
      if (from > highest || (i > 0 && from == bounds.back())) continue;
      absl::StrAppend(&source, "; count_nonzero(_finite & (_x >= bounds[",
                      bounds.size(), "]))");
      bounds.push_back(from);
    }
    ABSL_ASSIGN_OR_RETURN(const auto response,
                          Eval(source, {{"bounds", bounds}}));
    std::vector<Bin> bins;
    for (int i = 0; i < std::ssize(bounds); ++i) {
      bins.emplace_back(bounds[i], NumberAt(response, i));
      if (i > 0) bins[i - 1].count -= bins[i].count;
    }
    return bins;
  }

  // The means of a matrix's blocks.
  absl::StatusOr<v1::Tensor> HeatMap() const {
    // Each round averages bands of rows, and transposes.
    std::string source;
    for (const int axis : {0, 1}) {
      const int64_t extent = tensor.shape(axis);
      const int64_t bands =
          std::min(extent, axis == 0 ? kMapRows : kMapColumns);
      source += "_x = stack([";
      for (int64_t i = 0; i < bands; ++i) {
        absl::StrAppend(&source, "mean(_x[", extent * i / bands, ":",
                        extent * (i + 1) / bands, "], axis=0, dtype=f64),");
      }
      source += "], axis=1);";
    }
    ABSL_ASSIGN_OR_RETURN(const auto response, Eval(source + "_x"));
    return response.results(0).tensor();
  }

  absl::StatusOr<v1::ExecuteResponse> Eval(std::string_view source,
                                           client::Inputs inputs = {}) const {
    const bool complex = KindOf(tensor.dtype()) == NumberKind::kComplex;
    return session.Eval(
        absl::StrCat("_x = ", complex ? "abs" : "", "(t['$shown']);", source),
        std::move(inputs), timeout);
  }

  bool is_float() const { return KindOf(tensor.dtype()) >= NumberKind::kReal; }

  const client::Session& session;
  const v1::TensorInfo& tensor;
  const absl::Duration timeout;
};

std::string DrawHistogram(const std::vector<Bin>& bins) {
  const int64_t tallest = std::ranges::max(bins, {}, &Bin::count).count;
  TableRows rows = {{"from", "count"}};
  for (const Bin& bin : bins) {
    std::string bar;
    for (int i = 0; i < std::ceil(1.0 * kBarWidth * bin.count / tallest); ++i)
      bar += "█";
    rows.push_back(
        {absl::StrFormat("%g", bin.from), absl::StrCat(bin.count), bar});
  }
  return Table(rows);
}

std::string DrawHeatMap(const std::vector<double>& means, int64_t columns) {
  constexpr std::string_view kShades[] = {"·", "░", "▒", "▓", "█"};
  double lowest = INFINITY, highest = -INFINITY;
  for (const double mean : means) {
    if (!std::isfinite(mean)) continue;
    lowest = std::min(lowest, mean);
    highest = std::max(highest, mean);
  }
  if (lowest > highest) return "";
  std::string text = absl::StrFormat(
      "\nmeans of blocks, from %g (·) to %g (█)\n", lowest, highest);
  const double half_range =
      highest / 2 - lowest / 2;  // The whole may overflow.
  for (size_t i = 0; i < means.size(); ++i) {
    const double share =
        half_range > 0 ? (means[i] / 2 - lowest / 2) / half_range : 0;
    text += std::isfinite(means[i]) ? kShades[std::lround(share * 4)] : "?";
    if ((i + 1) % columns == 0) text += '\n';
  }
  return text;
}

Json ToJson(double number) {
  return Json::Raw(JsonValues(client::MakeTensor(std::vector{number}, {})));
}

// The rows that say what a tensor is.
TableRows Heading(const v1::TensorInfo& tensor) {
  return {{"name", tensor.name()},
          {"dtype", client::DtypeName(tensor.dtype())},
          {"shape", Json(tensor.shape()).text},
          {"version", absl::StrCat(tensor.version())}};
}

absl::Status DescribeStrings(const Invocation& invocation,
                             const client::Session& session,
                             const v1::TensorInfo& tensor) {
  ABSL_ASSIGN_OR_RETURN(
      const auto response,
      session.Eval("_x = reshape(t['$shown'], (-1,)); _x[:n]; count_nonzero(_x "
                   "== none); _x.size",
                   {{"n", RowsToShow(invocation)}, {"none", ""}},
                   invocation.timeout));
  const v1::Tensor& first = response.results(0).tensor();
  const int64_t empty = NumberAt(response, 1);
  const int64_t hidden = NumberAt(response, 2) - first.shape(0);
  TableRows rows = Heading(tensor);
  rows.push_back({"empty", absl::StrCat(empty)});
  std::string text = Table(rows) + (first.shape(0) > 0 ? "\n" : "");
  for (const v1::Tensor& string : SplitRows(first))
    absl::StrAppend(&text, Abbreviate(DisplayValues(string, false), kLineWidth),
                    "\n");
  if (hidden > 0) absl::StrAppend(&text, "... and ", hidden, " more\n");
  invocation.Print(cli::ToJson(tensor)
                       .Add("empty_count", empty)
                       .Add("first", Json::Raw(JsonValues(first))),
                   text);
  return absl::OkStatus();
}

// Prints nothing unless it succeeds.
absl::Status Describe(const Invocation& invocation,
                      const client::Session& session) {
  // A program's error would speak of its step.
  const std::string& name = invocation.operands[0];
  ABSL_RETURN_IF_ERROR(
      SuggestTensor(session.GetTensorInfo(name).status(), session));
  client::Program snapshot;
  snapshot.Store("$shown", snapshot.Stored(name));
  ABSL_ASSIGN_OR_RETURN(const auto taken, session.Execute(snapshot));
  if (taken.read().empty())
    return absl::InternalError("the server did not say which version it read");
  const v1::TensorInfo& tensor = taken.read(0);
  if (tensor.dtype() == v1::DTYPE_STRING)
    return DescribeStrings(invocation, session, tensor);
  ABSL_ASSIGN_OR_RETURN(const int64_t bytes,
                        client::ByteCount(tensor.dtype(), tensor.shape()));
  const int64_t count = bytes / client::ElementSize(tensor.dtype());
  const Inspector inspector{session, tensor, invocation.timeout};
  Summary summary;
  if (count > 0) {
    ABSL_ASSIGN_OR_RETURN(summary, inspector.Summarise(count));
  }
  std::vector<Bin> bins;
  if (summary.finite > 0) {
    ABSL_ASSIGN_OR_RETURN(bins, inspector.Histogram(summary.lowest_finite,
                                                    summary.highest_finite));
  }
  const bool has_numbers = count > summary.nans;
  const int64_t infinities = count - summary.nans - summary.finite;

  std::vector<Json> histogram;
  histogram.reserve(bins.size());
  for (const Bin& bin : bins)
    histogram.push_back({{"from", ToJson(bin.from)}, {"count", bin.count}});
  const Json null = Json::Raw("null");
  const Json object =
      cli::ToJson(tensor)
          .Add("bytes", bytes)
          .Add("min",
               has_numbers ? Json::Raw(JsonValues(summary.minimum)) : null)
          .Add("max",
               has_numbers ? Json::Raw(JsonValues(summary.maximum)) : null)
          .Add("mean", has_numbers ? ToJson(summary.mean) : null)
          .Add("nan_count", summary.nans)
          .Add("infinity_count", infinities)
          .Add("histogram", histogram);

  TableRows rows = Heading(tensor);
  rows.insert(rows.end() - 1,
              std::vector<std::string>{"size", ByteSize(bytes)});
  if (has_numbers) {
    const std::string of =
        KindOf(tensor.dtype()) == NumberKind::kComplex ? " magnitude" : "";
    rows.push_back({"min" + of, DisplayValues(summary.minimum, false)});
    rows.push_back({"max" + of, DisplayValues(summary.maximum, false)});
    rows.push_back({"mean" + of, absl::StrFormat("%g", summary.mean)});
  }
  rows.push_back({"NaNs", absl::StrCat(summary.nans)});
  if (infinities > 0) rows.push_back({"infinities", absl::StrCat(infinities)});
  std::string text = Table(rows);
  if (!bins.empty()) absl::StrAppend(&text, "\n", DrawHistogram(bins));
  if (!bins.empty() && tensor.shape_size() == 2 && !invocation.Has("json")) {
    ABSL_ASSIGN_OR_RETURN(const v1::Tensor map, inspector.HeatMap());
    ABSL_ASSIGN_OR_RETURN(const auto means, client::Elements<double>(map));
    text += DrawHeatMap(means, map.shape(1));
  }
  invocation.Print(object, text);
  return absl::OkStatus();
}

}  // namespace

absl::Status Show(const Invocation& invocation) {
  ABSL_ASSIGN_OR_RETURN(const auto session,
                        invocation.OpenSession(Access::kRead));
  ABSL_ASSIGN_OR_RETURN(const auto table,
                        TableMeant(session, invocation.operands[0]));
  if (table) return ShowTable(invocation, session, *table);
  return session.WithTemporaries([&] { return Describe(invocation, session); });
}

}  // namespace tensord::cli
