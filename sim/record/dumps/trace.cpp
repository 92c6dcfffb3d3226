#include "sim/record/dumps/trace.h"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "planner/base/console.h"
#include "planner/base/spelling.h"
#include "sim/record/dumps/limits.h"

namespace meshwright::dumps {
namespace {

/// Counts and sizes stay below this, so that a sum of them cannot overflow.
constexpr int64_t kLargestCount = int64_t{1} << 48;

/// Whose code a frame is in, the least telling first.
enum class Owner : uint8_t { runtime, library, user };

Owner owner_of(std::string_view file) {
  const auto has = [&](std::string_view part) { return file.find(part) != file.npos; };
  // The rest are C++ frames, frozen modules and generated code.
  if (!file.ends_with(".py")) return Owner::runtime;
  if (has("-packages/torch/") || has("/torch/distributed/")) return Owner::runtime;
  if (has("/site-packages/") || has("/dist-packages/")) return Owner::library;
  if (has("/torchinductor_")) return Owner::runtime;
  return has("/lib/python3") || has("/lib64/python3") ? Owner::runtime : Owner::user;
}

class TraceReader {
 public:
  TraceReader(const Tree& tree, int64_t most_reads) : reader_(tree, most_reads) {}

  Trace read(Node root) {
    if (root.kind != Node::Kind::dict) refuse_dump("it is no mapping, as a dump is");
    const Fields top = reader_.keys_and_values(root, "dump");
    const std::string_view version = text(top, "version");
    if (!version.starts_with("2.")) {
      refuse_dump(fmt::format("its format is version {}, and only 2.x is read", quote(version)));
    }
    Trace trace;
    const Fields configs = reader_.keys_and_values(reader_.find(top, "pg_config"), "pg_config");
    for (size_t at = 0; at < configs.size(); at += 2) {
      const Fields config = reader_.keys_and_values(configs[at + 1], "pg_config");
      trace.configs[reader_.text(configs[at], "name")] = {text(config, "desc"),
                                                          text(config, "ranks")};
    }
    const Fields statuses = reader_.keys_and_values(reader_.find(top, "pg_status"), "pg_status");
    for (size_t at = 0; at < statuses.size(); at += 2) {
      const Fields status = reader_.keys_and_values(statuses[at + 1], "pg_status");
      trace.statuses[reader_.integer(statuses[at], "pg_status")] = {
          count(status, "last_enqueued_collective"), count(status, "last_completed_collective")};
    }
    for (const Node entry : list(top, "entries")) {
      trace.entries.push_back(read_entry(reader_.keys_and_values(entry, "entries")));
    }
    return trace;
  }

 private:
  using Fields = std::span<const Node>;

  struct Frame {
    Owner owner = Owner::runtime;
    std::string_view file;
    int line = 0;
  };

  std::string_view text(Fields fields, std::string_view key) {
    return reader_.text(reader_.find(fields, key), key);
  }

  std::span<const Node> list(Fields fields, std::string_view key) {
    return reader_.list(reader_.find(fields, key), key);
  }

  /// The recorder's -1, for none so far, is 0.
  int64_t count(Fields fields, std::string_view key) {
    const int64_t number = reader_.integer(reader_.find(fields, key), key);
    if (number < -1 || number > kLargestCount) {
      refuse_dump(fmt::format("`{}` is {}, which is out of range", key, number));
    }
    return std::max<int64_t>(number, 0);
  }

  int64_t elements(Fields fields, std::string_view key) {
    int64_t sum = 0;
    for (const Node shape : list(fields, key)) {
      int64_t product = 1;
      for (const Node node : reader_.list(shape, key)) {
        const int64_t size = reader_.integer(node, key);
        if (size < 0 || (size > 0 && product > (kLargestCount - sum) / size)) {
          refuse_dump(fmt::format("`{}` is out of range", key));
        }
        product *= size;
      }
      sum += product;
    }
    return sum;
  }

  /// Entries share their frames, so each is read once.
  const Frame& frame(Node node) {
    if (node.kind != Node::Kind::dict) refuse_dump("a frame is no mapping");
    const auto [found, is_new] = frames_.try_emplace(node.value);
    if (is_new) {
      const Fields fields = reader_.keys_and_values(node, "frames");
      const std::string_view file = text(fields, "filename");
      if (const Owner owner = owner_of(file); owner != Owner::runtime) {
        const int64_t line = reader_.integer(reader_.find(fields, "line"), "line");
        if (line > 0 && line <= std::numeric_limits<int>::max()) {
          found->second = {owner, file, static_cast<int>(line)};
        }
      }
    }
    return found->second;
  }

  /// Frames are innermost first. An installed library stands in where no frame is the user's.
  Frame site(Fields fields) {
    Frame best;
    for (const Node node : list(fields, "frames")) {
      if (const Frame& each = frame(node); each.owner > best.owner) best = each;
      if (best.owner == Owner::user) break;
    }
    return best;
  }

  /// `nccl:all_reduce`, `nccl:send 0->1` or `nccl:recv 1<-0`.
  static void read_title(std::string_view title, Entry& entry) {
    if (title.starts_with("c10d:")) {
      refuse_dump("it is from FlightRecorderHook, which does not record when an op finishes");
    }
    entry.is_gloo = title.starts_with("gloo:");
    const std::string_view op = title.substr(title.find(':') + 1);
    entry.call.name = op.substr(0, op.find(' '));
    if (op.size() == title.size() || entry.call.name.empty()) {
      refuse_dump(fmt::format("{} is no backend and op, as `nccl:all_reduce` is", quote(title)));
    }
    if (entry.call.name != "send" && entry.call.name != "recv") return;
    entry.direction = entry.call.name == "send" ? Direction::send : Direction::receive;
    const std::string_view arrow = entry.direction == Direction::send ? "->" : "<-";
    const auto peer = count_after(arrow, op.substr(std::min(op.find(arrow), op.size())));
    if (!peer || *peer < 0) refuse_dump(fmt::format("{} names no peer", quote(title)));
    entry.peer = *peer;
  }

  Entry read_entry(Fields fields) {
    Entry entry;
    read_title(text(fields, "profiling_name"), entry);
    const auto group = list(fields, "process_group");
    if (group.size() != 2) refuse_dump("`process_group` is not a name and a description");
    entry.group = reader_.text(group[0], "process_group");
    entry.description = reader_.text(group[1], "process_group");
    entry.local_id = count(fields, "pg_id");
    entry.record = count(fields, "record_id");
    entry.collective_number = count(fields, "collective_seq_id");
    entry.transfer_number = count(fields, "p2p_seq_id");

    const std::string_view state = text(fields, "state");
    if (state != "scheduled" && state != "started" && state != "completed") {
      refuse_dump(fmt::format("{} is no state of an op", quote(state)));
    }
    entry.has_started = state != "scheduled";
    // Gloo has no events to set the state. NCCL retires an op that has timed out, too.
    entry.has_finished = state == "completed" || (entry.is_gloo && count(fields, "retired") != 0);

    entry.call.inputs = elements(fields, "input_sizes");
    entry.call.outputs = elements(fields, "output_sizes");
    if (const auto dtypes = list(fields, "input_dtypes"); !dtypes.empty()) {
      entry.call.dtype = reader_.text(dtypes[0], "input_dtypes");
    }
    const Frame innermost = site(fields);
    entry.call.file = innermost.file;
    entry.call.line = innermost.line;
    return entry;
  }

  TreeReader reader_;
  std::unordered_map<int64_t, Frame> frames_;
};

}  // namespace

Trace read_trace(const Tree& tree, int64_t most_reads) {
  return TraceReader(tree, most_reads).read(tree.root);
}

}  // namespace meshwright::dumps
