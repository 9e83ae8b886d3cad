allot_library(allot_service PUBLIC allot_core Threads::Threads PRIVATE allot_httplib spdlog::spdlog)
