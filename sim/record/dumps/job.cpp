#include "sim/record/dumps/job.h"

#include <algorithm>
#include <limits>
#include <set>

#include <fmt/ranges.h>

#include "planner/base/console.h"
#include "planner/base/limits.h"
#include "planner/base/spelling.h"
#include "sim/record/dumps/limits.h"

namespace meshwright::dumps {
namespace {

[[noreturn]] void refuse_job(std::string cause, std::string help) {
  throw Failure(
      Diagnostic{.rule = "input.dumps", .message = std::move(cause), .help = std::move(help)});
}

/// A prefix may end in digits, as `job17` does. So the rank is what follows the fewest shared
/// digits that leave every dump a member of its own groups.
std::vector<Rank> ranks_of(const std::vector<DumpFile>& files, const Catalog& catalog) {
  std::vector<std::vector<Rank>> sorted;
  for (const ProcessGroup& group : catalog.groups) {
    std::ranges::sort(sorted.emplace_back(group.members));
  }
  const DumpFile* first_misfit = nullptr;
  for (size_t skipped = 0; skipped < files[0].digits.size(); ++skipped) {
    std::vector<Rank> ranks;
    for (const DumpFile& file : files) {
      if (!file.digits.starts_with(files[0].digits.substr(0, skipped))) break;
      const Rank rank = count_after("", std::string_view(file.digits).substr(skipped)).value_or(-1);
      const auto has_rank = [&](size_t group) {
        return sorted[group].empty() || std::ranges::binary_search(sorted[group], rank);
      };
      if (rank < 0 || rank >= limits::kRanks ||
          (file.dump && !std::ranges::all_of(file.dump->groups, has_rank))) {
        if (first_misfit == nullptr) first_misfit = &file;
        break;
      }
      ranks.push_back(rank);
    }
    if (ranks.size() == files.size()) return ranks;
  }
  refuse_job(fmt::format("the number in {} is no rank of the groups that the dump lists",
                         quote((first_misfit != nullptr ? *first_misfit : files[0]).name)),
             "name each dump as PyTorch does: a prefix, and then the global rank");
}

void require_one_world(const DumpedJob& job, const Mesh* mesh) {
  for (const ProcessGroup& group : job.catalog.groups) {
    if (!group.is_default() || !group.is_listed || std::ssize(group.members) == job.world_size) {
      continue;
    }
    refuse_job(
        fmt::format("a dump is of a job of {}, but {} {}",
                    format_count(std::ssize(group.members), "rank"),
                    mesh != nullptr ? "the plan has" : "others show", format_count(job.world_size)),
        "give the dumps of one run, and the plan of that run");
  }
  if (mesh != nullptr && mesh->world_size() != job.world_size) {
    refuse_job(fmt::format("the dumps show {}, but the plan has {}",
                           format_count(job.world_size, "rank"), format_count(mesh->world_size())),
               "give the plan of the run that wrote them, or none");
  }
}

void complete_members(DumpedJob& job) {
  auto& groups = job.catalog.groups;
  for (const auto& [rank, dump] : job.dumps) {
    for (const auto& used : dump.local_ids) {
      if (!groups[used.first].is_listed) groups[used.first].members.push_back(rank);
    }
  }
  int64_t added = 0;
  for (ProcessGroup& group : groups) {
    if (group.is_listed || !group.is_default()) continue;
    require_within(added += job.world_size, kMembers, "members of groups");
    group.members.clear();
    for (Rank rank = 0; rank < job.world_size; ++rank) group.members.push_back(rank);
    group.is_listed = true;
  }
}

/// The plan's names for the group, of which there are two where experts use a dense axis's ranks.
std::string axis_of(const ProcessGroup& group, const Mesh& mesh) {
  if (group.members.size() < 2 || group.is_default()) return {};
  std::vector<Rank> sorted = group.members;
  std::ranges::sort(sorted);
  const auto is_group = [&](Group axis) {
    if (mesh[axis].size() != std::ssize(sorted)) return false;
    std::vector<Rank> members = mesh[axis].members(sorted[0]);
    std::ranges::sort(members);
    return members == sorted;
  };
  std::vector<std::string_view> names;
  const auto add_first = [&](std::initializer_list<Group> axes) {
    const auto* found = std::ranges::find_if(axes, is_group);
    if (found != axes.end()) names.push_back(name_of(*found));
  };
  using enum Group;
  add_first({tp, pp, dp, dp_shard, dp_replicate, cfg, ring, ulysses, sp, fsdp, dp_sp});
  if (mesh[ep].size() > 1) add_first({ep, etp, expert_dp, expert_fsdp});
  return fmt::to_string(fmt::join(names, " or "));
}

/// Where the buffer has none of a group's ops, their count comes from `pg_status`, whose numbers
/// may be those of sends and receives.
void discard_mixed_counts(DumpedJob& job) {
  for (auto& [rank, dump] : job.dumps) {
    for (auto& [channel, queue] : dump.queues) {
      if (!job.group(channel.group).has_transfers || !queue.recent.empty()) continue;
      if (queue.pending.empty()) {
        queue.finished = 0;
      } else if (queue.pending[0].position < 0) {
        refuse_job(
            fmt::format("the ring buffer of rank {} has dropped its oldest pending op", rank),
            "raise TORCH_FR_BUFFER_SIZE, and run the job again");
      }
    }
  }
}

/// Gloo retires an op that times out as if it had finished. It cannot have if it is the rank's last
/// in its group and some member has not issued it, or has issued another op in its place.
void reopen_timed_out_ops(DumpedJob& job, size_t index) {
  int64_t issued_by_all = std::numeric_limits<int64_t>::max();
  std::map<int64_t, std::set<std::string_view>> last_names;
  std::vector<Queue*> queues;
  for (const Rank rank : job.group(index).members) {
    const auto dump = job.dumps.find(rank);
    if (dump == job.dumps.end()) continue;
    const auto found = dump->second.queues.find({index});
    if (found == dump->second.queues.end()) {
      if (dump->second.is_whole) issued_by_all = 0;
      continue;
    }
    Queue& queue = found->second;
    issued_by_all = std::min(issued_by_all, queue.issued);
    if (queue.recent.empty()) continue;
    last_names[queue.finished].insert(queue.recent.back().call.name);
    queues.push_back(&queue);
  }
  for (Queue* queue : queues) {
    const bool differs = queue->finished == issued_by_all && last_names[issued_by_all].size() > 1;
    const int64_t finished = issued_by_all - (differs ? 1 : 0);
    while (!queue->recent.empty() && queue->recent.back().number > finished) {
      queue->pending.insert(queue->pending.begin(), queue->recent.back());
      queue->finished = queue->recent.back().number - 1;
      queue->recent.pop_back();
    }
  }
}

}  // namespace

const Queue* DumpedJob::queue(Rank rank, const Channel& channel) const {
  const auto dump = dumps.find(rank);
  if (dump == dumps.end()) return nullptr;
  const auto found = dump->second.queues.find(channel);
  return found == dump->second.queues.end() ? nullptr : &found->second;
}

DumpedJob assemble_job(Catalog catalog, std::vector<DumpFile> files, const Mesh* mesh) {
  if (std::ranges::none_of(files, [](const DumpFile& file) { return file.dump.has_value(); })) {
    refuse_job("every dump is empty or cut short",
               "let the ranks finish writing before the job is killed");
  }
  const std::vector<Rank> ranks = ranks_of(files, catalog);
  DumpedJob job{std::move(catalog)};
  std::map<Rank, const DumpFile*> owners;
  for (size_t at = 0; at < files.size(); ++at) {
    DumpFile& file = files[at];
    if (const auto [other, is_new] = owners.emplace(ranks[at], &file); !is_new) {
      refuse_job(fmt::format("{} and {} are both of rank {}", quote(other->second->name),
                             quote(file.name), ranks[at]),
                 "give one dump in place of the folder, to read only those that are named like it");
    }
    if (file.dump) {
      job.dumps[ranks[at]] = std::move(*file.dump);
    } else {
      job.cut_short.push_back(ranks[at]);
    }
  }
  if (std::ranges::all_of(job.dumps, [](const auto& each) { return each.second.queues.empty(); })) {
    refuse_job("no dump holds an op",
               "set TORCH_FR_BUFFER_SIZE above 0, and dump with the collectives included");
  }

  job.world_size = std::max({job.dumps.rbegin()->first + 1, job.catalog.longest_list,
                             mesh != nullptr ? mesh->world_size() : 0});
  bool is_size_listed = mesh != nullptr;
  for (const ProcessGroup& group : job.catalog.groups) {
    is_size_listed |= group.is_default() && group.is_listed;
    for (const Rank rank : group.members) job.world_size = std::max(job.world_size, rank + 1);
  }
  if (!is_size_listed) job.world_size = std::max(job.world_size, owners.rbegin()->first + 1);
  std::erase_if(job.cut_short, [&](Rank rank) { return rank >= job.world_size; });
  require_one_world(job, mesh);
  complete_members(job);
  discard_mixed_counts(job);
  for (size_t index = 0; index < job.catalog.groups.size(); ++index) {
    ProcessGroup& group = job.catalog.groups[index];
    if (mesh != nullptr) group.axis = axis_of(group, *mesh);
    if (group.is_gloo) reopen_timed_out_ops(job, index);
  }
  return job;
}

}  // namespace meshwright::dumps
