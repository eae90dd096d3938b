#include "client/cli/commands/inputs.h"

#include <memory>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/commands/file_input.h"
#include "client/cli/files/pump.h"

namespace tensord::cli {
namespace {

std::pair<std::string, std::string> NameAndValue(std::string_view flag) {
  return absl::StrSplit(flag, absl::MaxSplits('=', 1));
}

// Here "007" in quotes is a string, although in a file it would be a number.
absl::StatusOr<TensorSource> ReadLiteral(std::string_view json) {
  static const absl::NoDestructor<ReadOptions> kNumbers(
      ReadOptions{.note = Note});
  static const absl::NoDestructor<ReadOptions> kStrings(
      ReadOptions{.dtype = v1::DTYPE_STRING});
  const size_t first = json.find_first_not_of("[ \t\r\n");
  const bool quoted = first != json.npos && json[first] == '"';
  ABSL_ASSIGN_OR_RETURN(
      std::shared_ptr<InputFile> file,
      InputFile::Collect([&](Sink sink) { return sink(json); }));
  absl::StatusOr<TensorSource> source =
      ReadJson(*file, quoted ? *kStrings : *kNumbers);
  if (!source.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat(source.status().message(),
                     "; --input takes JSON or @FILE, and --text any text"));
  }
  source->files.push_back(std::move(file));
  return source;
}

absl::StatusOr<TensorSource> ReadInputFile(const std::string& path) {
  const auto options = std::make_shared<ReadOptions>();
  options->note = [place = PlaceOf(path)](std::string_view note) {
    Note(absl::StrCat(place, ": ", note));
  };
  ABSL_ASSIGN_OR_RETURN(TensorSource source, OpenTensorFile(path, *options));
  source.write = [options, write = source.write](Sink sink) {
    return write(sink);
  };
  return source;
}

absl::StatusOr<v1::Scalar> ToScalar(const TensorSource& source) {
  std::string element(client::ElementSize(source.dtype), '\0');
  ABSL_RETURN_IF_ERROR(Pump(source.write).Read(absl::MakeSpan(element)));
  const Number number = LoadElement(source.dtype, element.data());
  if (number.kind == NumberKind::kBool)
    return client::MakeScalar(number.integer != 0);
  if (number.kind == NumberKind::kReal) return client::MakeScalar(number.real);
  return source.dtype == v1::DTYPE_U64
             ? client::MakeScalar(static_cast<uint64_t>(number.integer))
             : client::MakeScalar(static_cast<int64_t>(number.integer));
}

}  // namespace

absl::StatusOr<std::vector<InputUpload>> AddInputs(const Invocation& invocation,
                                                   v1::Program& program) {
  for (const std::string& flag : invocation.Flags("text")) {
    const auto [name, text] = NameAndValue(flag);
    (*program.mutable_inputs())[name] = client::MakeString(text);
  }
  std::vector<InputUpload> uploads;
  for (const std::string& flag : invocation.Flags("input")) {
    const auto [name, value] = NameAndValue(flag);
    const bool is_file = value.starts_with('@');
    const std::string place =
        is_file ? PlaceOf(value.substr(1)) : "--input=" + name;
    const absl::StatusOr<TensorSource> source =
        is_file ? ReadInputFile(value.substr(1)) : ReadLiteral(value);
    ABSL_RETURN_IF_ERROR(InFile(place, source.status()));
    if (!is_file && source->shape.empty() &&
        source->dtype != v1::DTYPE_STRING) {
      const absl::StatusOr<v1::Scalar> scalar = ToScalar(*source);
      ABSL_RETURN_IF_ERROR(InFile(place, scalar.status()));
      (*program.mutable_scalars())[name] = *scalar;
    } else {
      uploads.push_back(
          {absl::StrCat("$input", uploads.size()), place, *source});
      (*program.mutable_aliases())[name] = uploads.back().name;
    }
  }
  return uploads;
}

}  // namespace tensord::cli
