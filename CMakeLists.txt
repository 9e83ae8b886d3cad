cmake_minimum_required(VERSION 3.28)
project(allot VERSION 0.2.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Designated initializers leave defaulted members out on purpose.
add_compile_options(-Wall -Wextra -Wconversion -Werror -Wno-missing-field-initializers)

foreach(package absl CLI11 CURL GTest nlohmann_json OpenSSL prometheus-cpp reproc++ simdjson spdlog Threads yaml-cpp)
  find_package(${package} REQUIRED)
endforeach()

include(cmake/targets.cmake)
enable_testing()

foreach(directory core kube/client kube/objects service extender controller metrics cli sandbox
               tests/core tests/kube tests/e2e tests/faults tests/fuzz bench)
  add_subdirectory(${directory})
endforeach()
add_subdirectory(packaging)
foreach(directory tests/operations tests/image tests/kubelet)
  add_subdirectory(${directory})
endforeach()
