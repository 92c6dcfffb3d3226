#pragma once

#include <string>
#include <string_view>

// The one place where bytes become text, which is UTF-8 everywhere else.
namespace meshwright {

/// Converts from the encoding that a byte-order mark names, and drops the mark. Bytes without one
/// are returned as they are. Throws a `Failure` for an encoding that ICU lacks.
std::string decode_text(std::string_view bytes);

/// The way back: `text` with the mark, and in the encoding, of `original`.
std::string encode_like(std::string_view text, std::string_view original);

}  // namespace meshwright
