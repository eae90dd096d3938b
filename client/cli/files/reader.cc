#include "client/cli/files/reader.h"

#include <algorithm>
#include <utility>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/cli/arrow/module.h"
#include "client/cli/files/archive.h"
#include "client/cli/files/npy.h"
#include "client/cli/files/table_reader.h"
#include "client/cli/terminal/text.h"
#include "tensord/client/tensor.h"

namespace tensord::cli {
namespace {

using std::string_view_literals::operator""sv;

absl::StatusOr<TensorSource> ReadRaw(InputFile& file,
                                     const ReadOptions& options) {
  if (!options.dtype) {
    return absl::InvalidArgumentError("raw bytes need --dtype and --shape");
  }
  if (options.dtype == v1::DTYPE_STRING)
    return absl::InvalidArgumentError("raw bytes cannot hold strings");
  const int64_t bytes = file.contents().size();
  const int size = client::ElementSize(*options.dtype);
  if (bytes % size != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("its ", bytes, " bytes are not a whole number of ",
                     client::DtypeName(*options.dtype), " elements"));
  }
  return TensorSource{
      *options.dtype, {bytes / size}, file.Bytes(file.contents())};
}

absl::StatusOr<TensorSource> ReadFromArchive(InputFile& file,
                                             const ReadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<ArchiveEntry> entries,
                        ReadArchive(file));
  if (entries.empty()) return absl::InvalidArgumentError("it holds no tensor");
  constexpr size_t kMostListed = 8;
  std::vector<std::string> names;
  for (const ArchiveEntry& entry : entries) {
    if (options.key ? entry.name == *options.key : entries.size() == 1)
      return entry.open(options);
    if (names.size() < kMostListed) names.push_back(Quote(entry.name));
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "it holds ", absl::StrJoin(names, ", "),
      entries.size() > kMostListed ? " and more" : "",
      "; choose one with --key, or store them all with `tensorctl import`"));
}

absl::StatusOr<TensorSource> Read(Format format, InputFile& file,
                                  const ReadOptions& options) {
  ABSL_RETURN_IF_ERROR(CheckFlagsFit(format, options));
  if (IsCsv(format) || format == Format::kJson) {
    ABSL_RETURN_IF_ERROR(file.DecodeText(options.dtype == v1::DTYPE_STRING));
    if (format == Format::kJson) return ReadJson(file, options);
    if (options.dtype != v1::DTYPE_STRING) return ReadCsv(file, options);
    // Any of the other delimiters may be part of the text.
    ReadOptions settled = options;
    if (format == Format::kTsv && !options.csv.delimiter)
      settled.csv.delimiter = '\t';
    return ReadStrings(ReadCsvTable, file, settled);
  }
  if (IsArchive(format)) return ReadFromArchive(file, options);
  if (format == Format::kParquet) return Arrow().read_parquet(file, options);
  return format == Format::kNpy ? ReadNpy(file, options)
                                : ReadRaw(file, options);
}

absl::Status WriteConverted(const TensorSource& source,
                            const ReadOptions& options, Sink sink) {
  const int from = client::ElementSize(source.dtype);
  const int to = client::ElementSize(*options.dtype);
  ElementWriter writer(*options.dtype, /*chosen=*/true);
  std::string converted;
  ABSL_RETURN_IF_ERROR(
      source.write([&](std::string_view piece) -> absl::Status {
        converted.resize(piece.size() / from * to);
        for (size_t i = 0; i < piece.size() / from; ++i) {
          ABSL_RETURN_IF_ERROR(writer.Store(
              LoadElement(source.dtype, &piece[i * from]), &converted[i * to]));
        }
        return sink(converted);
      }));
  NoteRoundedIntegers(options, writer.rounded_integers(), *options.dtype);
  return absl::OkStatus();
}

absl::Status Reshape(const std::vector<int64_t>& wanted, TensorSource& source) {
  ABSL_ASSIGN_OR_RETURN(const int64_t count,
                        client::ByteCount(v1::DTYPE_U8, source.shape));
  std::vector<int64_t> shape = wanted;
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = count / std::max<int64_t>(
                        client::ByteCount(v1::DTYPE_U8, shape).value_or(1), 1);
  }
  if (client::ByteCount(v1::DTYPE_U8, shape).value_or(-1) != count) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it holds ", client::TypeName(source.dtype, source.shape),
        ", which does not fit --shape=", absl::StrJoin(wanted, ",")));
  }
  source.shape = std::move(shape);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Format> ChooseFormat(const std::string& path,
                                    std::string_view contents,
                                    const ReadOptions& options) {
  if (options.format) return *options.format;
  if (contents.starts_with(kNpyMagic)) return Format::kNpy;
  const std::optional<Format> by_extension = FormatOfPath(path);
  if (by_extension == Format::kRaw) return Format::kRaw;
  // The byte after the letters tells Parquet from a header of CSV.
  if (contents.starts_with("PAR1\x15")) return Format::kParquet;
  if (!by_extension && options.dtype && options.dtype != v1::DTYPE_STRING &&
      options.shape) {
    if (std::ranges::all_of(contents.substr(0, 4096), [](char c) {
          return absl::ascii_isgraph(c) || absl::ascii_isspace(c);
        })) {
      return absl::InvalidArgumentError(
          "this may be text or raw bytes; say which with --format=csv, "
          "--format=json or --format=raw");
    }
    return Format::kRaw;
  }
  if (IsZip(contents)) return Format::kNpz;
  if (contents.starts_with("\x1F\x8B")) {
    return absl::InvalidArgumentError(
        "this is compressed with gzip; pipe it in: zcat FILE | tensorctl "
        "COMMAND NAME -");
  }
  if (by_extension) return *by_extension;
  // The high bytes of the header's length, and its first character.
  if (contents.size() > 8 && contents.substr(4, 5) == "\0\0\0\0{"sv)
    return Format::kSafetensors;
  const size_t first =
      contents.find_first_not_of(" \t\r\n\xEF\xBB\xBF\xFF\xFE\0"sv);
  return first != std::string_view::npos &&
                 (contents[first] == '[' || contents[first] == '{')
             ? Format::kJson
             : Format::kCsv;
}

absl::Status CheckFlagsFit(Format format, const ReadOptions& options) {
  if (options.key && !IsArchive(format)) {
    return absl::InvalidArgumentError("--key is for .npz and safetensors only");
  }
  const bool is_csv = IsCsv(format);
  if (!is_csv && format != Format::kParquet && !options.columns.empty())
    return absl::InvalidArgumentError("--columns is for CSV and Parquet only");
  if (!is_csv && options.csv != CsvOptions()) {
    return absl::InvalidArgumentError(
        "flags such as --header and --skip are for CSV only");
  }
  return absl::OkStatus();
}

absl::StatusOr<TensorSource> OpenTensorFile(const std::string& path,
                                            const ReadOptions& options) {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<InputFile> file, InputFile::Open(path));
  ABSL_ASSIGN_OR_RETURN(const Format format,
                        ChooseFormat(path, file->contents(), options));
  ABSL_ASSIGN_OR_RETURN(TensorSource source, Read(format, *file, options));
  if (options.shape) ABSL_RETURN_IF_ERROR(Reshape(*options.shape, source));
  source.files.push_back(std::move(file));
  if (options.dtype.value_or(source.dtype) == source.dtype) return source;
  if (options.dtype == v1::DTYPE_STRING || source.dtype == v1::DTYPE_STRING) {
    return absl::InvalidArgumentError(absl::StrCat(
        "it holds ", client::TypeName(source.dtype, source.shape),
        ", and --dtype does not convert between strings and numbers"));
  }
  return TensorSource{
      *options.dtype, source.shape,
      std::bind_front(WriteConverted, source, std::cref(options))};
}

absl::StatusOr<std::vector<int64_t>> ChooseColumns(
    absl::Span<const std::string> choices,
    absl::Span<const std::string_view> names, int64_t width) {
  const auto position = [width](std::string_view text, int64_t& value) {
    if (!absl::SimpleAtoi(text, &value)) return false;
    if (value < 0) value += width;
    return true;
  };
  std::vector<int64_t> columns;
  for (const std::string& choice : choices) {
    // Letter case matters only if it tells columns apart.
    const auto named =
        [&, exact = absl::c_contains(names, choice)](std::string_view name) {
          return exact ? name == choice : absl::EqualsIgnoreCase(name, choice);
        };
    if (std::ranges::count_if(names, named) > 1) {
      return absl::InvalidArgumentError(
          absl::StrCat("several columns are named ", Quote(choice),
                       "; give --columns a position"));
    }
    const std::pair<std::string_view, std::string_view> ends =
        absl::StrSplit(choice, absl::MaxSplits(':', 1));
    int64_t first = std::ranges::find_if(names, named) - names.begin();
    int64_t stop = width;
    if (first < names.size() || position(choice, first)) {
      stop = std::min(first, width) + 1;
    } else if (first = 0;
               !absl::StrContains(choice, ':') ||
               !(ends.first.empty() || position(ends.first, first)) ||
               !(ends.second.empty() || position(ends.second, stop))) {
      return absl::NotFoundError(absl::StrCat(
          "no column is named ", Quote(choice),
          std::ranges::all_of(names, IsUtf8)
              ? DidYouMean(choice,
                           std::vector<std::string>(names.begin(), names.end()))
              : "; the header is not UTF-8, so give --columns a position"));
    }
    if (first < 0 || stop > width || first >= stop) {
      return absl::OutOfRangeError(
          absl::StrCat("--columns asks for ", Quote(choice),
                       ", but the columns are 0 to ", width - 1));
    }
    while (first < stop) columns.push_back(first++);
  }
  return columns;
}

void NoteRoundedIntegers(const ReadOptions& options, int64_t count,
                         v1::Dtype dtype) {
  if (count == 0) return;
  options.note(absl::StrCat("rounded ", Count(count, "integer"), " that ",
                            client::DtypeName(dtype), " cannot hold"));
}

}  // namespace tensord::cli
