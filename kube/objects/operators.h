#pragma once

#include <array>

#include "core/api/selector.h"

namespace allot::kube {

inline constexpr std::array<std::pair<std::string_view, Requirement::Operator>, 6> kOperators = {{
    {"In", Requirement::Operator::In},
    {"NotIn", Requirement::Operator::NotIn},
    {"Exists", Requirement::Operator::Exists},
    {"DoesNotExist", Requirement::Operator::DoesNotExist},
    {"Gt", Requirement::Operator::Gt},
    {"Lt", Requirement::Operator::Lt},
}};

}  // namespace allot::kube
