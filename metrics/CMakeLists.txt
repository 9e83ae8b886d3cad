allot_library(allot_metrics PUBLIC allot_service prometheus-cpp::core PRIVATE nlohmann_json::nlohmann_json)
allot_embed(allot_metrics page_head ${CMAKE_CURRENT_SOURCE_DIR}/page/head.html)
