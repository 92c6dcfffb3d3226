#pragma once

#include <string>
#include <string_view>

namespace meshwright::interop {

/// As `diff -u` prints it, and `patch` reads it. Quick only while few lines differ.
std::string unified_diff(std::string_view before, std::string_view after, std::string_view name);

}  // namespace meshwright::interop
