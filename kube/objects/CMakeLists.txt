allot_library(allot_kube_objects PUBLIC allot_core simdjson::simdjson nlohmann_json::nlohmann_json)
