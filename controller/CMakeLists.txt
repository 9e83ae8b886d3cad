allot_library(allot_controller PUBLIC allot_service allot_kube_client allot_kube_objects PRIVATE OpenSSL::Crypto spdlog::spdlog)
