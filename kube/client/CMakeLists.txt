allot_library(allot_kube_client
  PUBLIC nlohmann_json::nlohmann_json simdjson::simdjson
  PRIVATE absl::cleanup absl::strings absl::time absl::random_random CURL::libcurl OpenSSL::SSL reproc++ spdlog::spdlog
          yaml-cpp::yaml-cpp)
