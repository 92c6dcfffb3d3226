#pragma once

#include <optional>
#include <string>

#include "exec/bench_ulysses.h"
#include "exec/calibrate.h"
#include "exec/run.h"
#include "exec/script/trials.h"
#include "planner/interop/import.h"
#include "planner/ir/program.h"
#include "planner/plan/plan.h"
#include "planner/search/search.h"
#include "sim/check.h"
#include "sim/record/script.h"
#include "ui/commands/output.h"
#include "ui/report/explorer.h"

// Each command calls the library and words its answer. One that cannot answer throws a `Failure`.
namespace meshwright::cli {

/// A plan file, a launch script or a config.
struct Input {
  std::string file;                  ///< `-` is standard input. Empty if the command got none.
  std::optional<std::string> bytes;  ///< Given in the file's place, or once they are read.
  ImportOptions options;
};

struct PlanOptions {
  SearchOptions search;
  bool ignores_layout = false;
  std::string output;
};
Output plan_command(const Plan& plan, const PlanOptions& options);

Output ranks_command(const Plan& plan, OutputFormat format);

struct ExplainOptions {
  std::string html;
  std::string trace;
  bool program = false;  ///< Prints that, in place of the report.
};
Output explain_command(const Plan& plan, const ExplainOptions& options);
/// `given` has what `--set` says.
Output explain_program_command(const Program& program, const Plan& given,
                               const ExplainOptions& options);
Output explain_script_command(const Plan& plan, const Script& script,
                              const ExplainOptions& options);
Output program_text_output(const Program& program);

struct CheckOptions {
  Numeric numeric = Numeric::automatic;
  std::string save;
};
Output check_command(const Plan& plan, const CheckOptions& options, bool strict);
Output check_program_command(const Program& program, const CheckOptions& options);

Output check_script_command(const Plan& plan, const Script& script,
                            const ScriptCheckOptions& options, bool strict);

/// `dumps` is a folder, or one file in it. `plan` may be null.
Output hang_command(const std::string& dumps, const Plan* plan);

struct ExportOptions {
  std::string target;
  std::string into;  ///< In place of `target`.
  bool diff = false;
  std::string output;
};
Output export_command(const Plan& plan, const Input& input, const ExportOptions& options);

Output import_command(const Input& input, const std::string& output_file);

/// Every rule if `name` is empty, else that rule or those of that area.
std::string rules_command(const std::string& name, OutputFormat format);

/// Records the script as `explain` does.
report::Picture script_picture(const Plan& plan, const Script& script);

/// Returns when the window is closed.
Output ui_command(const Plan& plan, const Input& input, const Script& script,
                  ExplorerOptions options);

struct RunCommandOptions {
  RunOptions run;
  WorkerGroupOptions worker_group;
  std::string output;
  std::string trace;
  std::string into;  ///< These two as in `TrialOptions`.
  std::string scratch;
};
Output run_command(const Plan& plan, const std::string& file, const RunCommandOptions& options);
Output run_script_command(const Plan& plan, const Input& input, const Script& script,
                          const RunCommandOptions& options);

struct SweepCommandOptions {
  SweepOptions sweep;
  WorkerGroupOptions worker_group;
  std::string output = "profile.json";
};
Output bench_collectives_command(const Plan& plan, const SweepCommandOptions& options);
Output calibrate_command(const Plan& plan, const SweepCommandOptions& options);

struct UlyssesCommandOptions {
  UlyssesOptions bench;
  WorkerGroupOptions worker_group;
};
Output bench_ulysses_command(const Plan& plan, const UlyssesCommandOptions& options);

/// Stands in for one of those four when its plan cannot be read. The other processes of a launched
/// job hear why, and do not wait for this one.
Output refuse_to_start(const WorkerGroupOptions& options, const Failure& failure);

/// `parity` may be null, if none was checked.
Json parity_json(const Parity* parity, double simulate_seconds);

}  // namespace meshwright::cli
