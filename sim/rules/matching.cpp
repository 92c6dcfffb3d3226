// One rank of each class runs until it waits for an op that is not complete. An op completes once
// it heads its communicator's queue on every member. If nobody can move, following "waits for" from
// any stuck rank leads to a cycle, or to a rank that has already finished. Communicators within a
// class need no running: their members issue the same ops in the same order.

#include <algorithm>
#include <deque>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "sim/rules/rules.h"

namespace meshwright {
namespace {

using StrippedBlocks = std::map<const Block*, std::shared_ptr<const Block>>;

/// The code with only the ops that cross classes, and the waits that may be theirs.
std::shared_ptr<const RoleCode> skeleton_of(const RoleCode& code, const RankClasses& classes,
                                            StrippedBlocks& stripped) {
  const auto crosses = [&](const Op& op) { return classes.crosses(op); };
  RoleCode skeleton = code;
  for (Unit& unit : skeleton.units) {
    auto& shared = stripped[unit.block.get()];
    // The ops of a flat body are known by their numbers.
    if (unit.block->name.empty()) continue;
    if (!shared) {
      Block block = *unit.block;
      const bool talks = std::ranges::any_of(block.bodies.values, [&](const Body& body) {
        return std::ranges::any_of(body, crosses);
      });
      for (Body& body : block.bodies.values) {
        std::erase_if(body, [&](const Op& op) {
          if (op.kind != OpKind::wait) return !crosses(op);
          return !talks && block.values[handle_of(op)].scope != Scope::linked;
        });
      }
      shared = std::make_shared<const Block>(std::move(block));
    }
    unit.block = shared;
  }
  for (Chunk& chunk : skeleton.chunks) {
    for (Routine& routine : chunk.values) {
      std::erase_if(routine, [&](const Invocation& invocation) {
        return skeleton.units[invocation.unit].block->bodies[invocation.entry].empty();
      });
    }
  }
  return std::make_shared<const RoleCode>(std::move(skeleton));
}

Slot handle_slot(const Instruction& instruction) {
  return instruction.slot(handle_of(*instruction.op));
}

bool match(const Instruction& a, Rank rank_a, const Instruction& b, Rank rank_b, const Mesh& mesh) {
  const Value& ours = a.value(handle_of(*a.op));
  const Value& theirs = b.value(handle_of(*b.op));
  if (ours.dtype != theirs.dtype) return false;
  if (!is_transfer(a.op->kind)) {
    return a.op->kind == b.op->kind &&
           (ours.shape == theirs.shape || a.op->kind == OpKind::exchange_rows);
  }
  return std::ranges::equal(ours.shape, theirs.shape, [&](const Size& one, const Size& other) {
    return one.bound().on(mesh, rank_a) == other.bound().on(mesh, rank_b);
  });
}

/// Whether a send and a receive are of neighbouring chunks. The pipeline wraps round between them,
/// unless it `turns` back in a V.
bool join_neighbours(const Instruction& a, const Instruction& b, const Mesh& mesh, bool turns) {
  if (!is_transfer(a.op->kind) || a.call.phase == Phase::finish) return true;
  const auto& transfer = a.op->get<Transfer>();
  const int64_t ahead = (b.call.chunk - a.call.chunk) * mesh[transfer.group].size() +
                        (turns && a.call.chunk == 1 ? -transfer.hop : transfer.hop);
  return ahead == ((transfer.channel == Channel::forward) == (a.op->kind == OpKind::send) ? 1 : -1);
}

bool has_turn(const Program& program) {
  return std::ranges::any_of(blocks_of(program), [](const Block* block) {
    return std::ranges::any_of(block->bodies[Entry::forward], is_turn);
  });
}

class Matcher {
 public:
  Matcher(const Program& program, RankClasses& classes)
      : mesh_(program.mesh),
        is_pipeline_(program.roles_over == Group::pp),
        turns_(has_turn(program)),
        classes_(classes) {
    std::map<const RoleCode*, std::shared_ptr<const RoleCode>> skeletons;
    StrippedBlocks stripped;
    for (int32_t index = 0; index < classes.size(); ++index) {
      Role& role = roles_.emplace_back(Role{.schedule = classes.role(index).schedule});
      const RoleCode& whole = *classes.role(index).code;
      auto& skeleton = skeletons[&whole];
      if (!skeleton) skeleton = skeleton_of(whole, classes, stripped);
      role.code = skeleton;
      progress_.push_back({Cursor(role)});
    }
  }

  std::optional<Diagnostic> run() {
    for (bool moved = true; moved && !mismatch_;) {
      moved = false;
      for (int32_t index = 0; index < classes_.size(); ++index) moved = advance(index) || moved;
    }
    if (mismatch_) return mismatch_;
    for (int32_t index = 0; index < classes_.size(); ++index) {
      if (!progress_[index].incomplete.empty()) return deadlock(index);
    }
    return std::nullopt;
  }

 private:
  /// Of one communicator, by class.
  using Queues = std::map<int32_t, std::deque<Instruction>>;
  struct Progress {
    Cursor cursor;
    std::multimap<Slot, const Queues*> incomplete;
  };

  bool advance(int32_t index) {
    Progress& own = progress_[index];
    bool moved = false;
    for (; !own.cursor.done() && !mismatch_; ++own.cursor, moved = true) {
      const Instruction instruction = *own.cursor;
      if (instruction.op->kind == OpKind::wait) {
        if (own.incomplete.contains(handle_slot(instruction))) break;
      } else if (classes_.crosses(*instruction.op)) {
        Queues& queues = queues_of(classes_.communicator(*instruction.op, index));
        own.incomplete.emplace(handle_slot(instruction), &queues);
        queues[index].push_back(instruction);
        if (queues[index].size() == 1) complete_heads(queues);
      }
    }
    return moved;
  }

  Queues& queues_of(size_t communicator) {
    const auto [entry, is_new] = queues_.try_emplace(communicator);
    if (is_new) {
      for (const int32_t member : classes_.members(communicator)) entry->second[member];
    }
    return entry->second;
  }

  void complete_heads(Queues& queues) {
    if (std::ranges::any_of(queues, [](const auto& queue) { return queue.second.empty(); })) return;
    const auto& [first_index, first] = *queues.begin();
    const bool has_chunks = roles_[first_index].code->chunks.size() > 1;
    for (const auto& [index, queue] : queues) {
      if (index == first_index) continue;
      const Instruction& a = first.front();
      const Instruction& b = queue.front();
      const bool is_out_of_step =
          is_pipeline_ && (a.call.micro_batch != b.call.micro_batch ||
                           (has_chunks && !join_neighbours(a, b, mesh_, turns_)));
      if (is_out_of_step || !match(a, classes_.rank(first_index), b, classes_.rank(index), mesh_)) {
        mismatch_ = mismatch(classes_.rank(first_index), a, classes_.rank(index), b);
        return;
      }
    }
    for (auto& [index, queue] : queues) {
      auto& incomplete = progress_[index].incomplete;
      auto entry = incomplete.lower_bound(handle_slot(queue.front()));
      while (entry->second != &queues) ++entry;
      incomplete.erase(entry);
      queue.pop_front();
    }
  }

  [[nodiscard]] Diagnostic mismatch(Rank rank_a, const Instruction& a, Rank rank_b,
                                    const Instruction& b) const {
    const auto told = [&](Rank rank, const Instruction& instruction) {
      const Value& value = instruction.value(handle_of(*instruction.op));
      return fmt::format("rank {}'s {} of {} {}", rank, describe(instruction, &mesh_),
                         name_of(value.dtype), sizes_on(value.shape, mesh_, rank));
    };
    return {.rule = "schedule.mismatch",
            .key = "layout.schedule",
            .message = fmt::format("{} meets {}", told(rank_a, a), told(rank_b, b)),
            .help = "issue them in the same order on every member",
            .ranks = {rank_a, rank_b}};
  }

  [[nodiscard]] Diagnostic deadlock(int32_t index) const {
    std::vector<Rank> chain;
    std::vector<std::string> links;
    bool has_transfer = false;
    Rank rank = classes_.rank(index);
    for (; std::ranges::find(chain, rank) == chain.end(); rank = classes_.rank(index)) {
      chain.push_back(rank);
      const Progress& own = progress_[index];
      if (own.incomplete.empty()) {
        links.push_back(fmt::format("rank {} has finished its step", rank));
        rank = chain.front();
        break;
      }
      const auto blocked = own.cursor.done() ? own.incomplete.begin()
                                             : own.incomplete.find(handle_slot(*own.cursor));
      const Queues& queues = *blocked->second;
      const Instruction& head = queues.at(index).front();
      has_transfer = has_transfer || is_transfer(head.op->kind);
      index = std::ranges::find_if(queues, [](const auto& q) { return q.second.empty(); })->first;
      links.push_back(fmt::format("rank {} waits for rank {} in {}", rank, classes_.rank(index),
                                  describe(head, &mesh_)));
    }
    // Those before the cycle are only queueing behind it.
    const auto skipped = std::ranges::find(chain, rank) - chain.begin();
    return {.rule = "schedule.deadlock",
            .key = "layout.schedule",
            .message =
                fmt::format("deadlock: {}", fmt::join(links.begin() + skipped, links.end(), "; ")),
            .help = has_transfer ? "order the stages' sends and receives so that one of these "
                                   "ranks can go first"
                                 : "issue the same collectives in the same order on every member",
            .ranks = {chain.begin() + skipped, chain.end()}};
  }

  const Mesh& mesh_;
  bool is_pipeline_;  ///< Its stages must also agree on the micro-batch and the chunk.
  bool turns_;
  RankClasses& classes_;
  std::deque<Role> roles_;  ///< By class.
  std::vector<Progress> progress_;
  std::map<size_t, Queues> queues_;
  std::optional<Diagnostic> mismatch_;
};

}  // namespace

void check_matching(const Program& program, RankClasses& classes, Diagnostics& diagnostics) {
  if (auto fault = Matcher(program, classes).run()) diagnostics.push_back(std::move(*fault));
}

}  // namespace meshwright
