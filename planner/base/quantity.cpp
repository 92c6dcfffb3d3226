#include "planner/base/quantity.h"

#include <charconv>
#include <cmath>
#include <span>
#include <vector>

#include <boost/algorithm/string/predicate.hpp>
#include <fmt/format.h>

namespace meshwright {
namespace {

struct Suffix {
  std::string_view symbol;
  double size;
  bool printed = false;
};

/// The printed units ascend.
std::span<const Suffix> units(Dimension dimension) {
  // clang-format off
  static const std::vector<Suffix> bytes{
      {"B", 1, true}, {"KiB", 0x1p10, true}, {"MiB", 0x1p20, true}, {"GiB", 0x1p30, true},
      {"TiB", 0x1p40, true}, {"kB", 1e3}, {"MB", 1e6}, {"GB", 1e9}, {"TB", 1e12}};
  static const std::vector<Suffix> bandwidth{
      {"B/s", 1, true}, {"kB/s", 1e3, true}, {"MB/s", 1e6, true}, {"GB/s", 1e9, true},
      {"TB/s", 1e12, true}, {"MiB/s", 0x1p20}, {"GiB/s", 0x1p30}, {"TiB/s", 0x1p40},
      {"Mb/s", 1e6 / 8}, {"Gb/s", 1e9 / 8}, {"Tb/s", 1e12 / 8}, {"Mbps", 1e6 / 8},
      {"Gbps", 1e9 / 8}, {"Tbps", 1e12 / 8}, {"Mbit/s", 1e6 / 8}, {"Gbit/s", 1e9 / 8},
      {"Tbit/s", 1e12 / 8}, {"MBps", 1e6}, {"GBps", 1e9}, {"TBps", 1e12}};
  static const std::vector<Suffix> flops{
      {"GFLOP/s", 1e9, true}, {"TFLOP/s", 1e12, true}, {"PFLOP/s", 1e15, true},
      {"GFLOPS", 1e9}, {"TFLOPS", 1e12}, {"PFLOPS", 1e15}};
  static const std::vector<Suffix> seconds{
      {"us", 1e-6, true}, {"ms", 1e-3, true}, {"s", 1, true}, {"min", 60}, {"h", 3600}};
  static const std::vector<Suffix> power{{"W", 1, true}, {"kW", 1e3, true}};
  // clang-format on
  switch (dimension) {
    case Dimension::bytes: return bytes;
    case Dimension::bandwidth: return bandwidth;
    case Dimension::flops: return flops;
    case Dimension::seconds: return seconds;
    case Dimension::power: return power;
  }
  return {};
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  std::string digits(text.substr(text.starts_with('+') ? 1 : 0));
  std::erase(digits, '_');
  double value = 0;
  const char* end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value);
  if (error != std::errc{} || stop != end || !std::isfinite(value)) return std::nullopt;
  return value;
}

std::optional<double> parse_quantity(std::string_view text, Dimension dimension) {
  if (parse_number(text) == 0.0) return 0.0;
  for (const Suffix& unit : units(dimension)) {
    const bool case_matters = dimension == Dimension::bandwidth;
    if (case_matters ? !text.ends_with(unit.symbol) : !boost::iends_with(text, unit.symbol))
      continue;
    std::string_view digits = text.substr(0, text.size() - unit.symbol.size());
    digits = digits.substr(0, digits.find_last_not_of(' ') + 1);
    const auto number = parse_number(digits);
    if (number && std::isfinite(*number * unit.size)) return *number * unit.size;
  }
  return std::nullopt;
}

std::string format_quantity(double value, Dimension dimension) {
  if (value == 0) return "0";
  Suffix best = units(dimension).front();
  for (const Suffix& unit : units(dimension)) {
    if (unit.printed && std::abs(value) >= unit.size) best = unit;
  }
  const double scaled = value / best.size;
  const bool whole = std::abs(scaled) >= 99.95 || best.symbol == "B";
  const int decimals = whole ? 0 : std::abs(scaled) >= 9.995 ? 1 : 2;
  return fmt::format("{:.{}f} {}", scaled, decimals, best.symbol);
}

std::string format_count(int64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string format_count(int64_t count, std::string_view noun, std::string_view plural) {
  if (count == 1) return fmt::format("1 {}", noun);
  if (plural.empty()) return fmt::format("{} {}s", format_count(count), noun);
  return fmt::format("{} {}", format_count(count), plural);
}

}  // namespace meshwright
