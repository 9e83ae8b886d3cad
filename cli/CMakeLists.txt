allot_library(allot_cli PUBLIC allot_controller allot_extender allot_metrics PRIVATE spdlog::spdlog)
file(GLOB crds CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/crds/*.yaml)
allot_embed(allot_cli crds ${crds})

add_executable(allot main.cc)
target_compile_definitions(allot PRIVATE ALLOT_VERSION="${PROJECT_VERSION}")
# CLI11 is slow to optimise. At -O0, though, the linker would give the whole program its slow copies of library code.
target_compile_options(allot PRIVATE -O1)
target_link_libraries(allot PRIVATE allot_cli CLI11::CLI11)
