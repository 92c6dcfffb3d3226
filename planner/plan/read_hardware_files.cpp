#include <algorithm>
#include <functional>
#include <iterator>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "planner/base/console.h"
#include "planner/base/files.h"
#include "planner/base/json_text.h"
#include "planner/base/limits.h"
#include "planner/cluster/nccl_tests.h"
#include "planner/cluster/nvidia_smi.h"
#include "planner/plan/readers.h"

namespace meshwright {
namespace {

bool is_json(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  return first != std::string_view::npos && text[first] == '{';
}

void add_calibration(const std::string& text, Profile& profile) {
  Profile read = parse_json<nlohmann::json>(text);
  if (!profile.device.empty()) {
    throw BadText(0, "it is a second result of `calibrate`", "name one, and any number of logs");
  }
  std::ranges::move(profile.collectives, std::back_inserter(read.collectives));
  profile = std::move(read);
}

void add_log(const Field& field, const std::string& text, std::optional<CollectiveKind> op,
             const Cluster& cluster, Profile& profile) {
  for (CollectiveCurve& curve : parse_nccl_log(text, op)) {
    if (!curve.site) {
      field.warn("input.profile",
                 fmt::format("the log of {} lists no devices, so it is taken to be of all {}",
                             name_of(curve.op), format_count(cluster.gpus, "GPU")),
                 "keep the lines under `# Using devices`");
      curve.site = {cluster.gpus, cluster.gpus_per_node};
      curve.grouping.dims = {{cluster.gpus, 1}};
    }
    profile.collectives.push_back(std::move(curve));
  }
}

void add_file(const Field& file, std::optional<CollectiveKind> op,
              const std::filesystem::path& folder, const Cluster& cluster, Profile& profile) {
  read_named_file(file, folder, "input.profile", [&](const std::string& text) {
    if (!is_json(text)) return add_log(file, text, op, cluster, profile);
    if (op) throw BadText(0, "it is no nccl-tests log, so `op` does not apply", "remove `op`");
    add_calibration(text, profile);
  });
}

void add_entry(const Field& entry, const std::filesystem::path& folder, const Cluster& cluster,
               Profile& profile) {
  if (!entry.is_mapping()) return add_file(entry, std::nullopt, folder, cluster, profile);
  Section section(entry);
  const Field file = section.required("file", "nccl.log");
  const auto name = section["op"].text();
  section.reject_unknown_keys();
  const auto op = collective_named(name.value_or(""));
  if (name && !op) {
    return section["op"].reject("input.value",
                                fmt::format("`{:.40}` is not a collective that a step uses", *name),
                                "use all_reduce, all_gather, reduce_scatter, alltoall or sendrecv");
  }
  add_file(file, op, folder, cluster, profile);
}

}  // namespace

void read_named_file(const Field& field, const std::filesystem::path& folder, std::string rule,
                     const std::function<void(const std::string&)>& read) {
  const auto written = field.text();
  if (!written) return;
  const std::string path = (folder / *written).string();
  try {
    read(read_text(path, limits::kLogBytes));
  } catch (const BadText& bad) {
    const std::string line = bad.line() > 0 ? fmt::format(", line {}", bad.line()) : "";
    field.reject(std::move(rule), fmt::format("`{}`{}: {}", path, line, bad.what()), bad.help());
  } catch (const Failure& failure) {
    const Diagnostic& first = failure.diagnostics().front();
    field.reject(first.rule, first.message, first.help);
  } catch (const std::exception& error) {
    field.reject(std::move(rule), fmt::format("`{}` cannot be read: {:.200}", path, error.what()),
                 "name a file as Meshwright wrote it");
  }
}

std::shared_ptr<const NodeTopology> read_topology(const Field& field,
                                                  const std::filesystem::path& folder) {
  std::shared_ptr<const NodeTopology> node;
  read_named_file(field, folder, "input.topology", [&](const std::string& text) {
    node = std::make_shared<const NodeTopology>(parse_topology(text));
  });
  return node;
}

std::shared_ptr<const Profile> read_profile(const Field& field, const std::filesystem::path& folder,
                                            const Cluster& cluster) {
  const std::vector<Field> entries = measurements_in(field);
  if (entries.empty()) return nullptr;
  Profile profile;
  for (const Field& entry : entries) add_entry(entry, folder, cluster, profile);
  return std::make_shared<const Profile>(std::move(profile));
}

std::vector<Field> measurements_in(const Field& field) {
  if (field.is_mapping()) return {field};
  std::vector<Field> entries = field.one_or_more().value_or(std::vector<Field>{});
  if (std::ssize(entries) <= limits::kMeasurements) return entries;
  field.reject("input.limit", fmt::format("`{}` has {} entries", field.key(), entries.size()),
               fmt::format("give at most {}", limits::kMeasurements));
  return {};
}

}  // namespace meshwright
