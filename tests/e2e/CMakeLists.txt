allot_tests(e2e_tests allot_sandbox allot_service)
set_tests_properties(e2e_tests PROPERTIES RUN_SERIAL ON TIMEOUT 1200)
add_dependencies(e2e_tests allot allot-sandbox)
# tests/faults links its object.
set_source_files_properties(harness.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
