allot_tests(operations_tests allot_kube_objects allot_sandbox)
set_tests_properties(operations_tests PROPERTIES RUN_SERIAL ON TIMEOUT 900)
target_include_directories(operations_tests PRIVATE ../e2e)
add_dependencies(operations_tests allot)
