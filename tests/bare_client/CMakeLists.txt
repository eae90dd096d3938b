tensord_library(tensord_bare_client tensord_client absl::check)
