#include "server/auth/access_files.h"

#include <utility>

#include "absl/log/log.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/runtime/error.h"

namespace tensord::auth {

AccessFiles::AccessFiles(const AccessPaths& paths, SetQuotas set_quotas)
    : paths_(paths), set_quotas_(std::move(set_quotas)) {
  if (!paths.tokens.empty()) {
    tokens_.emplace();
    const std::vector<std::string> files = absl::StrSplit(paths.tokens, ',');
    watches_.push_back(
        {absl::StrCat("the tokens in ", paths.tokens),
         {files, std::bind_front(&AccessFiles::ApplyTokens, this)}});
  }
  if (!paths.certificate.empty()) {
    certificates_.emplace();
    std::vector<std::string> files = {paths.certificate, paths.key,
                                      paths.client_authorities,
                                      paths.cluster_authorities};
    std::erase(files, "");
    watches_.push_back(
        {absl::StrCat("the certificates in ", absl::StrJoin(files, ", ")),
         {files, std::bind_front(&AccessFiles::ApplyCertificates, this)}});
  }
}

absl::Status AccessFiles::ApplyTokens(const host::WatchedFiles::Texts& texts) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<TokenEntry> entries,
                        ParseTokens(texts));
  LOG_IF(WARNING, entries.empty())
      << "the tokens file has no entries, so every call will be refused";
  set_quotas_(QuotasOf(entries));
  tokens_->Replace(entries);
  return absl::OkStatus();
}

absl::Status AccessFiles::ApplyCertificates(
    const host::WatchedFiles::Texts& texts) {
  Certificates::Set set{
      .chain = texts[0], .key = texts[1], .in_cluster = paths_.in_cluster};
  if (!paths_.client_authorities.empty()) set.client_authorities = texts[2];
  if (!paths_.cluster_authorities.empty()) {
    set.cluster_authorities = texts.back();
  }
  return certificates_->Replace(set);
}

absl::Status AccessFiles::Load() {
  for (auto& [subject, files] : watches_) {
    absl::StatusOr<bool> loaded = false;
    while (loaded.ok() && !*loaded) loaded = files.Poll();
    if (!loaded.ok()) {
      return WithPrefix(loaded.status(),
                        absl::StrCat("cannot use ", subject, ": "));
    }
  }
  return absl::OkStatus();
}

void AccessFiles::Reload() {
  for (auto& [subject, files] : watches_) {
    const absl::StatusOr<bool> changed = files.Poll();
    if (!changed.ok()) {
      LOG(ERROR) << "cannot use " << subject
                 << ", so the old ones stay: " << changed.status().message();
      ++reload_errors_;
    } else if (*changed) {
      LOG(INFO) << "reloaded " << subject;
    }
  }
}

}  // namespace tensord::auth
