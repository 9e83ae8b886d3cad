allot_tests(faults_tests allot_sandbox OpenSSL::SSL)
# The fixture is the end-to-end tests', and is compiled once.
target_include_directories(faults_tests PRIVATE ../e2e)
target_sources(faults_tests PRIVATE "$<FILTER:$<TARGET_OBJECTS:e2e_tests>,INCLUDE,/harness\\.cc>")
set_tests_properties(faults_tests PROPERTIES RUN_SERIAL ON TIMEOUT 900)
add_dependencies(faults_tests allot)
