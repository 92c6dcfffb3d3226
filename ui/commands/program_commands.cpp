// `check` and `explain` of a program that is given as text.

#include <algorithm>

#include <fmt/format.h>

#include "planner/base/files.h"
#include "planner/base/quantity.h"
#include "planner/cost/cached/cost_model.h"
#include "planner/cost/cost.h"
#include "planner/ir/text.h"
#include "sim/rules/rules.h"
#include "ui/commands/commands.h"
#include "ui/report/text.h"

namespace meshwright::cli {
namespace {

/// A text has none of a plan's keys to blame.
Diagnostics faults_of_text(const Program& program) {
  Diagnostics faults = verify(program);
  for (Diagnostic& fault : faults) fault.key.clear();
  return faults;
}

[[noreturn]] void refuse_option(std::string_view option) {
  throw Failure(
      Diagnostic{.rule = "input.unsupported",
                 .message = fmt::format("`{}` needs a plan, and this is a program", option),
                 .help = "leave the option out"});
}

}  // namespace

Output program_text_output(const Program& program) {
  const std::string text = print_program(program);
  return {{{"program", text}}, text};
}

Output check_program_command(const Program& program, const CheckOptions& options) {
  if (!options.save.empty()) refuse_option("--save");
  if (options.numeric == Numeric::on) refuse_option("--numeric on");
  const Skipped parity{"parity", "a program alone has no model to compare with"};
  const Diagnostics faults = faults_of_text(program);
  return {.json = {{"skipped", Json::array({parity.area})},
                   {"why_skipped", {{parity.area, parity.why}}}},
          .text = faults.empty()
                      ? "ok: groups are sound, collectives match, and nothing deadlocks\n"
                      : fmt::format("failed: {}\n", format_count(std::ssize(faults), "error")),
          .diagnostics = faults,
          .skipped = {parity}};
}

Output explain_program_command(const Program& program, const Plan& given,
                               const ExplainOptions& options) {
  if (options.program) return program_text_output(program);
  if (!options.html.empty()) refuse_option("--html");
  if (!given.cluster) {
    throw Failure(Diagnostic{.rule = "input.missing_key",
                             .message = "a program does not say what it runs on",
                             .help = "name a GPU, as in `--set cluster.gpu=h100`"});
  }
  throw_if_errors(faults_of_text(program));
  const Cluster& cluster = *given.cluster;
  if (!options.trace.empty()) {
    write_file(options.trace, chrome_trace(timeline_of(program, cluster, kMostTimelineOps, 1)));
  }

  const ProgramCost step = cost(program, cluster);
  std::vector<Row> rows{{"rank", "compute", "host", "waiting", "sent", "allocated"}};
  Json ranks = Json::array();
  double peak = 0;
  double lasting = 0;
  for (const RankCost& rank : step.ranks) {
    double waiting = 0;
    double sent = 0;
    Json groups = Json::object();
    for (const Traffic& traffic : rank.traffic) {
      waiting += rank.exposed.at(traffic.group);
      sent += traffic.bytes;
      groups[program.mesh.name(traffic.group)] = {{"exposed_s", rank.exposed.at(traffic.group)},
                                                  {"busy_s", traffic.seconds},
                                                  {"sent_bytes", whole(traffic.bytes)},
                                                  {"link", name_of(traffic.farthest)}};
    }
    if (total(rank.peak) > peak) lasting = rank.lasting;
    peak = std::max(peak, total(rank.peak));
    rows.push_back({fmt::to_string(rank.rank), seconds(rank.compute), seconds(rank.launching),
                    seconds(waiting), bytes(sent), bytes(total(rank.peak))});
    ranks.push_back({{"rank", rank.rank},
                     {"compute_s", rank.compute + rank.launching},
                     {"launching_s", rank.launching},
                     {"memory_bytes", whole(total(rank.peak))},
                     {"groups", groups}});
  }
  double largest = 0;
  for (const Role& role : program.roles) {
    for (const Unit& unit : role.code->units)
      largest = std::max(largest, largest_tensor(*unit.block));
  }
  const Reservation memory =
      reservation_of(peak, lasting, available_memory(cluster), {}, cluster.gpu.constants, largest);
  return {{{"world_size", program.mesh.world_size()},
           {"step_time_s", step.seconds},
           {"memory_bytes", whole(peak)},
           {"reserved_bytes", whole(memory.reserved)},
           {"available_bytes", whole(memory.available)},
           {"fits", memory.fits()},
           {"verdict", name_of(memory.verdict())},
           {"ranks", ranks}},
          fmt::format("Step: {} on {} × {}\n{}Memory: {} reserved of {} free, so it {}.\n",
                      seconds(step.seconds), program.mesh.world_size(), printable(cluster.gpu.name),
                      table(rows, "rrrrrr"), bytes(memory.reserved), bytes(memory.available),
                      verdict_words(memory.verdict()))};
}

}  // namespace meshwright::cli
