#include "planner/cluster/nccl_tests.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <map>
#include <set>
#include <string>

#include <fmt/format.h>

#include "planner/base/console.h"
#include "planner/base/integers.h"
#include "planner/base/limits.h"
#include "planner/base/quantity.h"

namespace meshwright {
namespace {

constexpr auto kNcclLogHelp =
    "save the whole output of one of nccl-tests' programs, as all_reduce_perf";
constexpr auto kSeveralGpusHelp =
    "run it on several GPUs: with `-g`, or under mpirun and built with MPI=1";

struct LogRow {
  int64_t line;
  double seconds;
  double algorithm_rate;  ///< In GB/s, as printed.
  double bus_rate;
};

struct Device {
  int64_t group;
  std::string host;
};

/// One run of one program.
struct LogTable {
  std::string program;
  std::map<int64_t, Device> devices;  ///< By rank.
  std::map<int64_t, LogRow> rows;     ///< By bytes.
  double time_unit = 1e-6;
};

std::optional<std::string_view> word_after(std::string_view key, Words words) {
  const auto found = std::ranges::find(words, key);
  return words.end() - found > 1 ? std::optional(found[1]) : std::nullopt;
}

std::optional<int64_t> number_after(std::string_view key, Words words) {
  return count_after("", word_after(key, words).value_or(""));
}

/// A row is a size, a count and a type; then columns that differ between versions and programs;
/// then a time and two rates, of which the first is the size over the time.
void add_row(int64_t line, Words words, LogTable& table) {
  const auto is_type = [](std::string_view word) { return std::isalpha(word.front()) != 0; };
  size_t at = 0;
  while (at + 2 < words.size() && !(count_after("", words[at]) && count_after("", words[at + 1]) &&
                                    is_type(words[at + 2]))) {
    ++at;
  }
  constexpr size_t kLastTimeColumn = 5;
  for (size_t i = at + 3; i + 2 < words.size() && i <= at + kLastTimeColumn; ++i) {
    const int64_t bytes = count_after("", words[at]).value();
    const LogRow row{line, parse_number(words[i]).value_or(0) * table.time_unit,
                     parse_number(words[i + 1]).value_or(-1),
                     parse_number(words[i + 2]).value_or(-1)};
    if (bytes == 0 || row.seconds < 1e-9 || row.seconds > 1e6 || row.bus_rate < 0) continue;
    const double rate = static_cast<double>(bytes) / row.seconds / 1e9;
    if (std::abs(rate - row.algorithm_rate) > 0.01 + 0.1 * rate) continue;
    table.rows.try_emplace(bytes, row);
    return;
  }
}

std::vector<LogTable> tables_of(std::string_view text) {
  std::vector<LogTable> tables(1);
  const auto heading = [&]() -> LogTable& {
    return tables.back().rows.empty() ? tables.back() : tables.emplace_back();
  };
  for_each_line(text, [&](int64_t line, Words words) {
    const auto rank = number_after("Rank", words);
    const auto host = word_after("on", words);
    if (const auto program = word_after("starting:", words); program && word_after("test", words)) {
      heading().program = *program;
    } else if (rank && host && word_after("device", words)) {
      heading().devices[*rank] = {number_after("Group", words).value_or(0), std::string(*host)};
    } else if (word_after("nThread", words)) {
      heading().devices.clear();
    } else if (word_after("bytes", words) == "N") {
      heading().time_unit = 1e-3;  // Version 1 has this heading, and counts in milliseconds.
    } else {
      add_row(line, words, tables.back());
    }
  });
  std::erase_if(tables, [](const LogTable& table) { return table.rows.empty(); });
  return tables;
}

/// Sets the groups that ran, and the part of the cluster that they ran on.
void place(const LogTable& table, CollectiveCurve& curve) {
  const int64_t line = table.rows.begin()->second.line;
  const int64_t ranks = std::ssize(table.devices);
  std::set<std::string> hosts;
  std::vector<int64_t> members;
  for (const auto& [rank, device] : table.devices) {
    hosts.insert(device.host);
    if (device.group == table.devices.begin()->second.group) members.push_back(rank);
  }
  const int64_t size = std::ssize(members);
  if (size == 1) {
    throw BadText(line, "this test ran on one GPU, so it timed no link", kSeveralGpusHelp);
  }
  const int64_t stride = members[1] - members[0];
  const Site site{ranks, ceil_div(ranks, std::ssize(hosts))};
  if (table.devices.rbegin()->first != ranks - 1 || ranks > limits::kRanks ||
      site.gpus_per_node > limits::kGpusPerNode || ranks % (size * stride) != 0) {
    throw BadText(line, "the list of devices above this table is incomplete", kNcclLogHelp);
  }
  curve.grouping.dims = {{size, stride}};
  curve.site = site;
}

/// The bus bandwidth is at least half the algorithm's, but 0 on one rank. Both have two decimals.
void require_timed_link(const LogTable& table) {
  constexpr double kAboveRounding = 0.02;
  for (const auto& [bytes, row] : table.rows) {
    if (row.bus_rate > 0 || row.algorithm_rate < kAboveRounding) continue;
    throw BadText(row.line, "its bus bandwidth is 0: each process ran alone, so it timed no link",
                  kSeveralGpusHelp);
  }
}

/// nccl-tests multiplies the rate by a factor that tells an all-reduce from the others.
void require_bus_factor(const LogTable& table, const CollectiveCurve& curve) {
  const LogRow& row = table.rows.rbegin()->second;
  const double others = 1 - 1 / static_cast<double>(curve.grouping.size());
  const double factor = curve.op == CollectiveKind::send         ? 1
                        : curve.op == CollectiveKind::all_reduce ? 2 * others
                                                                 : others;
  if (std::abs(row.bus_rate - factor * row.algorithm_rate) > 0.03 + 0.2 * row.bus_rate) {
    throw BadText(row.line,
                  fmt::format("its bus bandwidth is not that of {} on {} ranks", name_of(curve.op),
                              curve.grouping.size()),
                  "give the `op` that the log is of");
  }
}

}  // namespace

std::optional<CollectiveKind> collective_named(std::string_view name) {
  constexpr std::array<std::pair<std::string_view, CollectiveKind>, 6> kPrograms{
      {{"allreduce", CollectiveKind::all_reduce},
       {"allgather", CollectiveKind::all_gather},
       {"reducescatter", CollectiveKind::reduce_scatter},
       {"alltoall", CollectiveKind::all_to_all},
       {"sendrecv", CollectiveKind::send},
       {"send", CollectiveKind::send}}};
  std::string letters;
  for (const unsigned char c : name.substr(0, name.find("_perf"))) {
    if (c != '_' && c != '-') letters += static_cast<char>(std::tolower(c));
  }
  for (const auto& [program, op] : kPrograms) {
    if (letters == program) return op;
  }
  return std::nullopt;
}

std::vector<CollectiveCurve> parse_nccl_log(std::string_view text,
                                            std::optional<CollectiveKind> op) {
  const std::vector<LogTable> tables = tables_of(text);
  if (tables.empty())
    throw BadText(0, "it has no row of sizes, times and bandwidths", kNcclLogHelp);
  std::vector<CollectiveCurve> curves;
  for (const LogTable& table : tables) {
    if (table.program.empty() && !op) {
      throw BadText(table.rows.begin()->second.line, "this table does not name its collective",
                    "say which it is, as in `profile: {file: nccl.log, op: all_reduce}`");
    }
    const auto own = table.program.empty() ? op : collective_named(table.program);
    if (!own || (op && own != op)) continue;
    CollectiveCurve& curve = curves.emplace_back(CollectiveCurve{*own, "world"});
    for (const auto& [bytes, row] : table.rows) curve.timings.push_back({bytes, row.seconds});
    if (!table.devices.empty()) place(table, curve);
    require_timed_link(table);
    if (curve.site) require_bus_factor(table, curve);
  }
  if (curves.empty()) {
    throw BadText(tables.front().rows.begin()->second.line,
                  fmt::format("it is of `{:.40}`, not of {}", tables.front().program,
                              op ? name_of(*op) : "a collective that a step uses"),
                  "use a log of all_reduce, all_gather, reduce_scatter, alltoall or sendrecv");
  }
  return curves;
}

}  // namespace meshwright
