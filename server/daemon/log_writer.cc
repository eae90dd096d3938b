#include "server/daemon/log_writer.h"

#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

#include "absl/log/globals.h"
#include "absl/log/log_sink_registry.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "server/sessions/session_store.h"

namespace tensord::daemon {
namespace {

constexpr std::string_view kThisFile = __FILE__;
constexpr std::string_view kServerFolder =
    kThisFile.substr(0, kThisFile.rfind("daemon/"));

constexpr size_t kMaxLibraryBytes = 1000;

// The characters beyond ASCII that end a line, act on a terminal or reorder
// text, as ranges. UTF-8 sorts as its characters do.
constexpr std::pair<std::string_view, std::string_view> kControls[] = {
    {"\xC2\x80", "\xC2\x9F"},          // U+0080 to U+009F
    {"\xE2\x80\xA8", "\xE2\x80\xAE"},  // U+2028 to U+202E
    {"\xE2\x81\xA6", "\xE2\x81\xA9"},  // U+2066 to U+2069
};

// Quote escapes only ASCII, so that names in any script stay readable.
std::string EscapeControls(std::string_view text) {
  std::string escaped;
  while (!text.empty()) {
    std::string_view control;
    for (const auto& [first, last] : kControls) {
      const std::string_view next = text.substr(0, first.size());
      if (first <= next && next <= last) control = next;
    }
    if (control.empty()) {
      escaped += text.front();
      text.remove_prefix(1);
    } else {
      escaped += absl::CHexEscape(control);
      text.remove_prefix(control.size());
    }
  }
  return escaped;
}

void Write(std::string_view line) {
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace

LogWriter::LogWriter() : threshold_(absl::StderrThreshold()) {
  absl::AddLogSink(this);
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kFatal);
}

LogWriter::~LogWriter() {
  absl::SetStderrThreshold(threshold_);
  absl::RemoveLogSink(this);
}

void LogWriter::Send(const absl::LogEntry& entry) {
  const absl::LogSeverity severity = entry.log_severity();
  if (severity < threshold_ || severity == absl::LogSeverity::kFatal) return;
  const std::string_view line = entry.text_message_with_prefix_and_newline();
  if (entry.source_filename().starts_with(kServerFolder)) {
    Write(EscapeControls(line));
  } else if (IsDue(entry)) {
    const std::string_view text = entry.text_message();
    Write(absl::StrCat(line.substr(0, line.size() - text.size() - 1),
                       absl::CHexEscape(text.substr(0, kMaxLibraryBytes)),
                       "\n"));
  }
}

bool LogWriter::IsDue(const absl::LogEntry& entry) {
  const absl::Time now = sessions::SteadyNow();
  const absl::MutexLock lock(mutex_);
  absl::Time& until = quiet_until_[std::pair(
      std::string(entry.source_filename()), entry.source_line())];
  if (now < until) return false;
  until = now + absl::Seconds(10);
  return true;
}

}  // namespace tensord::daemon
