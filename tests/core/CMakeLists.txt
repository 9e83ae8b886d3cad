allot_tests(core_tests allot_core)
target_sources(core_tests PRIVATE ${PROJECT_SOURCE_DIR}/examples/placement/fewest_pods.cc)
# These run at every step of a simulation.
set_source_files_properties(books.cc model.cc world.cc world_scheduler.cc PROPERTIES COMPILE_OPTIONS -O1)
