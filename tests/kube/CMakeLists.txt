allot_tests(kube_tests allot_kube_client allot_sandbox spdlog::spdlog $<TARGET_NAME_IF_EXISTS:allot_kube_objects>)
