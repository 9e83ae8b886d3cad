allot_tests(fuzz_tests allot_controller allot_extender spdlog::spdlog)
target_include_directories(fuzz_tests PRIVATE ../core)
target_sources(fuzz_tests PRIVATE ../core/accounting_audit.cc)
