#pragma once

#include <expected>
#include <filesystem>
#include <string>

namespace allot::kube {

std::expected<std::string, std::string> readFile(const std::filesystem::path& path);

}  // namespace allot::kube
