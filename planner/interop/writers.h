#pragma once

#include <string>
#include <vector>

#include "planner/interop/dialect.h"
#include "planner/interop/facts.h"
#include "planner/interop/settings.h"
#include "planner/plan/plan.h"

// The parts of `export_plan`.
namespace meshwright::interop {

/// An entry of a dialect that applies to a plan, and its value there.
struct Written {
  const Entry* entry;
  nlohmann::ordered_json value;
};

/// The plan's facts, with the launcher's sizes where the dialect has a place for them.
Facts facts_for(const Dialect& dialect, const Plan& plan, const Layout& layout);

/// Of an entry that has keys. Null if the plan does not say, or the entry cannot.
nlohmann::ordered_json value_for(const Entry& entry, const Facts& facts);

bool claims_hold(const Facts& claims, const Facts& facts);

std::vector<Written> write_settings(const Dialect& dialect, const Plan& plan, const Layout& layout);

/// In the dialect's syntax.
std::string render(const Dialect& dialect, std::span<const Written> settings, const Plan& plan,
                   const Layout& layout);

/// The shell's `export` lines for those that are variables.
std::vector<std::string> environment_of(std::span<const Written> settings);

/// A flag and its values, as words of the shell.
std::string flag_text(const std::string& name, const nlohmann::ordered_json& value);

/// Without a model, whether the layout splits any. Megatron's `etp` is `tp` even where there are
/// none.
inline bool has_experts(const Plan& plan, const Layout& layout) {
  return plan.model ? plan.model->backbone().experts.count > 0
                    : layout.ep > 1 || plan.layout.etp > 1;
}

std::string python_literal(const nlohmann::ordered_json& value);

/// Python that builds every group of the layout as a `DeviceMesh`.
std::string device_mesh_code(const Plan& plan, const Layout& layout);

/// Up to the program's name. On several nodes it reads `NODE_RANK` and `MASTER_ADDR`.
std::string torchrun_command(const Nodes& nodes);

/// A batch script that runs `command` once on each node.
std::string slurm_script(const Plan& plan, const Nodes& nodes, const std::string& command);

/// A plan as a target's framework would take it.
struct Retargeted {
  Plan plan;
  Layout layout;
};

/// Throws a `Failure` for what the framework refuses, and adds warnings to `diagnostics`. A
/// `runtime` takes the place of the plan's.
Retargeted retarget(const Dialect& dialect, const Plan& written, Diagnostics& diagnostics,
                    const Runtime* runtime = nullptr);

/// What `framework` does with the `runtime` keys among `facts`, and by default.
Runtime runtime_under(Framework framework, const Facts& facts);

/// Reads back the settings, and reports each key that comes back with another value. Returns the
/// facts that were read.
Facts check_round_trip(const Dialect& dialect, std::span<const Written> settings, const Plan& plan,
                       const Layout& layout, Diagnostics& diagnostics);

/// Reports each key that `read` has with another value: an error if the plan writes the key, else a
/// warning.
void compare_layouts(const Dialect& dialect, const Plan& plan, const Layout& layout,
                     const Facts& read, Diagnostics& diagnostics);

/// Costs the job that `read` describes beside the one that was `written`. That it no longer fits is
/// an error, and that it takes more time or memory a warning.
void compare_costs(const Dialect& dialect, const Plan& written, const Retargeted& exported,
                   const Facts& read, Diagnostics& diagnostics);

/// Reports groups of `plan` that are other ones in `theirs`.
void compare_groups(std::string_view target, const Plan& plan, const Layout& ours,
                    const Layout& theirs, Severity severity, Diagnostics& diagnostics);

/// A fork of a framework may allow what it refuses, and `expect.ignore` says so.
void drop_waived_refusals(const Plan& plan, Diagnostics& diagnostics);

}  // namespace meshwright::interop
