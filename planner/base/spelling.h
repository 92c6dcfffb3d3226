#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace meshwright {

std::string lower_case(std::string_view text);

/// A user's text for a message: in backquotes, with invisible characters escaped, and cut short if
/// it is long.
std::string quote(std::string_view text);

/// The known word that `word` is probably a slip for.
std::optional<std::string_view> nearest_word(std::string_view word,
                                             std::span<const std::string_view> known);

/// "did you mean `x`?", or else the list of all known words.
std::string suggest(std::string_view word, std::span<const std::string_view> known);

}  // namespace meshwright
