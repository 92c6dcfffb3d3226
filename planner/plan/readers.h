#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "planner/base/field.h"
#include "planner/plan/plan.h"

// One reader for each section of the plan file. Each reports its faults through the field that it
// is given; what it returns is only meaningful if there were none.
namespace meshwright {

/// Every section of a plan, by the readers below.
Plan read_sections(Section& top, const std::filesystem::path& folder);

/// Sets `plan.model` from a preset's name, a path, a name on the hub, or a mapping. The kind of
/// `workload` decides which parts it has by default.
void read_model(const Field& field, const Field& workload, const std::filesystem::path& folder,
                Plan& plan);

void read_cluster(const Field& field, const std::filesystem::path& folder, Plan& plan);
/// With so many GPUs, whatever `gpus` and `nodes` say.
Cluster read_cluster_of(int64_t gpus, const Field& field, const std::filesystem::path& folder);
std::shared_ptr<const NodeTopology> read_topology(const Field& field,
                                                  const std::filesystem::path& folder);
std::shared_ptr<const Profile> read_profile(const Field& field, const std::filesystem::path& folder,
                                            const Cluster& cluster);
/// Reports what is wrong with `measured` by itself.
void check_measured(const Field& field);
/// Sets `plan.cluster->measured`. The rest of the plan must be read, and sound.
void read_measured(const Field& field, Plan& plan);

/// Hands `read` the text of the file that `field` names, and reports what it throws under `rule`.
void read_named_file(const Field& field, const std::filesystem::path& folder, std::string rule,
                     const std::function<void(const std::string&)>& read);
/// The entries of `profile` or `measured`.
std::vector<Field> measurements_in(const Field& field);

/// Sets `plan.workload`, after `read_model`. It lengthens a table of positions that is too short.
void read_workload(const Field& field, Plan& plan);

PartialLayout read_layout(const Field& field);
Wiring read_wiring(const Field& field);
Expect read_expect(const Field& field);

/// The name of a group, with `cp` for `ring`.
std::optional<Group> read_group(const Field& field);

}  // namespace meshwright
