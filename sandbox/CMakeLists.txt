allot_library(allot_sandbox PUBLIC allot_kube_client absl::strings absl::time PRIVATE absl::random_random OpenSSL::Crypto spdlog::spdlog)
target_compile_options(allot_sandbox PRIVATE -O1) # It mostly waits for other processes.

add_executable(allot-sandbox main.cc)
target_compile_options(allot-sandbox PRIVATE -O0)
target_link_libraries(allot-sandbox PRIVATE allot_sandbox CLI11::CLI11)
