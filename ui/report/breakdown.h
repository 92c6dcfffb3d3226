#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "planner/cost/cached/cost_model.h"
#include "ui/report/palette.h"

namespace meshwright::report {

/// One part of a stacked bar.
struct Slice {
  std::string name;
  double value = 0;
  Rgb color = 0;
};

inline constexpr EnumTable<Use, Rgb> kUseColors{{kBlue, kCyan, kMint, kYellow, kOrange}};

inline constexpr EnumTable<KernelKind, std::string_view> kKernelNames{
    {"attention", "GEMMs", "experts", "the rest"}};
inline constexpr EnumTable<KernelKind, Rgb> kKernelColors{{kYellow, kBlue, kPink, kCyan}};

/// Compute, the wait for the host and for each group, and the bubble. They add up to the step, and
/// none is empty.
std::vector<Slice> slices_of(const StepTime& time);
/// With the groups that only a script has.
std::vector<Slice> time_slices(const Explanation& explanation);

/// They add up to what is reserved, and none is empty.
std::vector<Slice> slices_of(const Memory& memory);

/// Its range and its verdict, as a sentence.
std::string memory_note(const Memory& memory);
/// Empty if nothing is offloaded.
std::string host_note(const HostMemory& host);

/// The colours of `kUseColors`.
std::vector<Slice> use_legend(const Workload& workload);

/// A heading, then a row for each group that sends anything.
std::vector<std::vector<std::string>> traffic_rows(const Explanation& explanation);

/// A heading, then a row for each part of the model. None if it has only one.
std::vector<std::vector<std::string>> part_rows(const Explanation& explanation);
/// What a reader of those rows must know, as sentences.
std::vector<std::string> part_notes(const Explanation& explanation, const Workload& workload);

/// Whether a cell of traffic's rows names a link between nodes.
bool is_slow_link(std::string_view cell);

Rgb color_of(Group group);

}  // namespace meshwright::report
