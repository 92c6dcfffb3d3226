#pragma once

#include <span>
#include <string>
#include <string_view>

// Comments for YAML, Python and the shell, which no user's text can break out of.
namespace meshwright::interop {

/// Each line behind a `#`.
std::string commented(std::string_view text);

/// The items after `title`, on lines of the usual width. Nothing if there are none.
std::string commented_list(std::string_view title, std::span<const std::string> items);

}  // namespace meshwright::interop
