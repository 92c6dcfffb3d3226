#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace meshwright {

enum class Dimension : uint8_t { bytes, bandwidth, flops, seconds, power };

/// A finite decimal number, which may group its digits with `_`.
std::optional<double> parse_number(std::string_view text);

/// `75GiB`, `3200 Gb/s`, `989TFLOP/s` or `20ms`, in bytes, FLOPs and seconds. Only zero may go
/// without a unit: a bare 400 could be gigabits or gigabytes. For the same reason, case matters in
/// a bandwidth, and only there.
std::optional<double> parse_quantity(std::string_view text, Dimension dimension);

/// Three significant digits in the largest unit that keeps the number at 1 or more.
std::string format_quantity(double value, Dimension dimension);

/// 1234567 as `1,234,567`.
std::string format_count(int64_t count);

/// `1 rank`, `1,024 ranks`.
std::string format_count(int64_t count, std::string_view noun, std::string_view plural = {});

}  // namespace meshwright
