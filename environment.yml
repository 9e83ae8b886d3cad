name: allot
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Tools
  - gxx=14.4
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - mold=2.40
  - clang-tools=22.1.0
  - clang-22=22.1.0 # Has the built-in headers that clang-tidy needs.
  # Libraries
  - cpp-httplib=0.43.2
  - libcurl=8.23
  - reproc-cpp=14.2
  - nlohmann_json=3.12
  - prometheus-cpp=1.3
  - openssl=3.6
  - simdjson=4.6
  - libabseil=20260526
  - yaml-cpp=0.8
  - cli11=2.7
  - spdlog=1.17
  - gtest=1.18
  # The real control plane, for the sandbox
  - etcd=3.4
  - kubernetes-server=1.34
  - kubernetes-client=1.34
  # For the chart, the dashboard and the alert rules
  - kubernetes-helm=4.2
  - prometheus=2.34
