#include "planner/base/encoding.h"

#include <fmt/format.h>
#include <unicode/ucnv.h>

#include "planner/base/diagnostic.h"

namespace meshwright {
namespace {

struct ByteOrderMark {
  const char* encoding = nullptr;  ///< Null if there is none.
  int32_t size = 0;
};

ByteOrderMark byte_order_mark(std::string_view bytes) {
  ByteOrderMark mark;
  UErrorCode status = U_ZERO_ERROR;
  mark.encoding = ucnv_detectUnicodeSignature(bytes.data(), static_cast<int32_t>(bytes.size()),
                                              &mark.size, &status);
  return mark;
}

std::string transcoded(std::string_view bytes, const char* from, const char* to) {
  constexpr size_t kMostGrowth = 4;  // From ASCII to UTF-32.
  std::string result(kMostGrowth * bytes.size(), '\0');
  UErrorCode status = U_ZERO_ERROR;
  const int32_t size = ucnv_convert(to, from, result.data(), static_cast<int32_t>(result.size()),
                                    bytes.data(), static_cast<int32_t>(bytes.size()), &status);
  if (status > U_ZERO_ERROR) {
    throw Failure(Diagnostic{.rule = "input.syntax",
                             .message = fmt::format("the text cannot be read as {}", from),
                             .help = "save it as UTF-8"});
  }
  result.resize(size);
  return result;
}

}  // namespace

std::string decode_text(std::string_view bytes) {
  const auto [encoding, size] = byte_order_mark(bytes);
  if (encoding == nullptr) return std::string(bytes);
  return transcoded(bytes.substr(size), encoding, "UTF-8");
}

std::string encode_like(std::string_view text, std::string_view original) {
  const auto [encoding, size] = byte_order_mark(original);
  if (encoding == nullptr) return std::string(text);
  return std::string(original.substr(0, size)) + transcoded(text, "UTF-8", encoding);
}

}  // namespace meshwright
