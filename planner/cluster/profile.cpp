#include "planner/cluster/profile.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planner/base/limits.h"

namespace meshwright {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GemmTiming, m, n, k, seconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AttentionTiming, tokens, heads, head_dim, forward_s, backward_s)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SizeTiming, bytes, seconds)

namespace {

constexpr std::string_view kFormat = "meshwright-profile";
constexpr int64_t kVersion = 1;

void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::invalid_argument(otherwise);
}

template <class Enum>
Enum named(const nlohmann::json& name) {
  const auto found = std::ranges::find(kNames<Enum>, name.get<std::string>());
  require(found != kNames<Enum>.end(), fmt::format("{} is not a known name", name.dump()));
  return static_cast<Enum>(found - kNames<Enum>.begin());
}

int64_t whole(const nlohmann::json& number) {
  require(number.is_number_integer(), fmt::format("{} is not a whole number", number.dump()));
  return number.get<int64_t>();
}

/// Curves are interpolated in logarithms, so every size and time must be above zero.
template <class Timing>
std::vector<Timing> timings(const nlohmann::json& parent, const char* key) {
  for (const nlohmann::json& row : parent.at(key)) {
    const auto is_vast = [](const nlohmann::json& each) {
      return each.is_number() && std::abs(each.get<double>()) > 0x1p62;
    };
    require(std::ranges::none_of(row, is_vast), fmt::format("`{}` has too large a number", key));
  }
  auto all = parent.at(key).get<std::vector<Timing>>();
  for (const nlohmann::json& row : nlohmann::json(all)) {
    require(std::ranges::all_of(row, [](const nlohmann::json& number) { return number > 0; }),
            fmt::format("`{}` has a size or time that is not above zero: {}", key, row.dump()));
  }
  return all;
}

Grouping grouping_of(const nlohmann::json& dims, int64_t world_size) {
  Grouping grouping;
  int64_t span = 1;
  for (const nlohmann::json& dim : dims) {
    const auto size = whole(dim.at("size"));
    const auto stride = whole(dim.at("stride"));
    require(grouping.dims.size() < kCount<Axis> && size > 1 && size <= world_size && stride > 0 &&
                stride <= world_size && stride % span == 0 && world_size % (size * stride) == 0,
            fmt::format("{} are not groups of {} ranks", dims.dump(), world_size));
    grouping.dims.push_back({size, stride});
    span = size * stride;
  }
  require(span > 1, "a collective has no `dims`");
  return grouping;
}

}  // namespace

void to_json(nlohmann::json& json, const Profile& profile) {
  json = {{"format", kFormat},
          {"version", kVersion},
          {"device", profile.device},
          {"world_size", profile.world_size},
          {"dtype", name_of(profile.dtype)},
          {"gemm", profile.gemm},
          {"attention", profile.attention},
          {"memory", profile.memory},
          {"grouped_gemm", profile.grouped_gemm},
          {"fp8_gemm", profile.fp8_gemm},
          {"cudnn_attention", profile.cudnn_attention},
          {"sustained", profile.sustained},
          {"collectives", nlohmann::json::array()}};
  for (const auto& [op, group, grouping, measured, site] : profile.collectives) {
    nlohmann::json dims = nlohmann::json::array();
    for (const auto [size, stride] : grouping.dims) {
      dims.push_back({{"size", size}, {"stride", stride}});
    }
    json["collectives"].push_back(
        {{"op", name_of(op)}, {"group", group}, {"dims", dims}, {"timings", measured}});
  }
}

void from_json(const nlohmann::json& json, Profile& profile) {
  require(json.contains("format") && json.at("format") == kFormat,
          fmt::format("its `format` is not `{}`", kFormat));
  require(json.at("version") == kVersion,
          fmt::format("it is of version {}, and this Meshwright reads version {}",
                      json.at("version").dump(), kVersion));
  profile = {json.at("device"),
             whole(json.at("world_size")),
             named<DType>(json.at("dtype")),
             timings<GemmTiming>(json, "gemm"),
             timings<AttentionTiming>(json, "attention"),
             timings<SizeTiming>(json, "memory")};
  const auto read_if_timed = [&]<class Timing>(const char* key, std::vector<Timing>& curve) {
    if (json.contains(key)) curve = timings<Timing>(json, key);
  };
  read_if_timed("grouped_gemm", profile.grouped_gemm);
  read_if_timed("fp8_gemm", profile.fp8_gemm);
  read_if_timed("cudnn_attention", profile.cudnn_attention);
  profile.sustained = json.value("sustained", false);
  require(profile.world_size > 0 && profile.world_size <= limits::kRanks,
          fmt::format("its `world_size` is {}", profile.world_size));
  for (const nlohmann::json& curve : json.at("collectives")) {
    const auto op = curve.at("op").get<std::string>();
    require(std::ranges::count(kNames<CollectiveKind>, op) > 0,
            fmt::format("`{:.40}` is not a collective", op));
    profile.collectives.push_back({named<CollectiveKind>(op), curve.at("group"),
                                   grouping_of(curve.at("dims"), profile.world_size),
                                   timings<SizeTiming>(curve, "timings")});
  }
}

}  // namespace meshwright
