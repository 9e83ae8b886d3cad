allot_library(allot_bench PUBLIC allot_sandbox allot_service PRIVATE allot_httplib)
target_compile_options(allot_bench PRIVATE -O1) # What it times is compiled elsewhere.

add_executable(allot-bench main.cc)
# At -O0 the linker would give core its slow copies of library code.
target_compile_options(allot-bench PRIVATE -O1)
target_compile_definitions(allot-bench PRIVATE ALLOT_CRDS="${PROJECT_SOURCE_DIR}/crds")
target_link_libraries(allot-bench PRIVATE allot_bench CLI11::CLI11)
add_dependencies(allot-bench allot)
