// Each role runs until it waits for an op that is not complete. An op completes once it heads its
// communicator's queue on every member. If nobody can move, following "waits for" from any stuck
// role leads to a cycle, or to a role that has already finished.

#include <algorithm>
#include <deque>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/ir/communicator_id.h"
#include "sim/rules/rules.h"

namespace meshwright {
namespace {

bool crosses_stages(const Op& op) { return is_communication(op.kind) && group_of(op) == Group::pp; }

/// The stage with only the ops that cross stages, and the waits that may be theirs.
std::shared_ptr<const Stage> skeleton_of(const Stage& stage) {
  Stage skeleton = stage;
  std::map<const Block*, std::shared_ptr<const Block>> stripped;
  for (Unit& unit : skeleton.units) {
    auto& shared = stripped[unit.block.get()];
    if (!shared) {
      Block block = *unit.block;
      const bool talks = std::ranges::any_of(block.bodies.values, [](const Body& body) {
        return std::ranges::any_of(body, crosses_stages);
      });
      for (Body& body : block.bodies.values) {
        std::erase_if(body, [&](const Op& op) {
          return !crosses_stages(op) && !(talks && op.kind == OpKind::wait);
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
  return std::make_shared<const Stage>(std::move(skeleton));
}

Slot handle_slot(const Instruction& instruction) {
  return instruction.slot(handle_of(*instruction.op));
}

bool match(const Instruction& a, const Instruction& b) {
  const Value& ours = a.value(handle_of(*a.op));
  const Value& theirs = b.value(handle_of(*b.op));
  return (is_transfer(a.op->kind) || a.op->kind == b.op->kind) && ours.shape == theirs.shape &&
         ours.dtype == theirs.dtype && a.call.micro_batch == b.call.micro_batch;
}

/// Whether a send and a receive are of neighbouring chunks. The pipeline wraps round between them.
bool join_neighbours(int64_t stage_a, const Instruction& a, int64_t stage_b, const Instruction& b,
                     int64_t stages) {
  if (!is_transfer(a.op->kind) || a.call.phase == Phase::finish) return true;
  const int64_t ahead = (b.call.chunk - a.call.chunk) * stages + stage_b - stage_a;
  const bool forward = a.op->get<Transfer>().channel == Channel::forward;
  return ahead == (forward == (a.op->kind == OpKind::send) ? 1 : -1);
}

class Playback {
 public:
  explicit Playback(const Program& program) : mesh_(program.mesh), roles_(program.roles) {
    std::map<const Stage*, std::shared_ptr<const Stage>> skeletons;
    for (Role& role : roles_) {
      auto& skeleton = skeletons[role.stage.get()];
      if (!skeleton) skeleton = skeleton_of(*role.stage);
      role.stage = skeleton;
      players_.push_back({Cursor(role)});
    }
  }

  std::optional<Diagnostic> play() {
    for (bool moved = true; moved && !mismatch_;) {
      moved = false;
      for (int64_t stage = 0; stage < std::ssize(players_); ++stage)
        moved = advance(stage) || moved;
    }
    if (mismatch_) return mismatch_;
    for (int64_t stage = 0; stage < std::ssize(players_); ++stage) {
      if (!players_[stage].incomplete.empty()) return deadlock(stage);
    }
    return std::nullopt;
  }

 private:
  struct Player {
    Cursor cursor;
    std::map<Slot, CommunicatorId> incomplete;
  };
  /// By member stage.
  using Queues = std::map<int64_t, std::deque<Instruction>>;

  bool advance(int64_t stage) {
    Player& player = players_[stage];
    bool moved = false;
    for (; !player.cursor.done() && !mismatch_; ++player.cursor, moved = true) {
      const Instruction instruction = *player.cursor;
      if (instruction.op->kind != OpKind::wait) {
        const CommunicatorId id = communicator_of(*instruction.op, stage);
        player.incomplete.emplace(handle_slot(instruction), id);
        Queues& queues = queues_of(id);
        queues[stage].push_back(instruction);
        if (queues[stage].size() == 1) complete_heads(queues);
      } else if (player.incomplete.contains(handle_slot(instruction))) {
        break;
      }
    }
    return moved;
  }

  Queues& queues_of(const CommunicatorId& id) {
    const auto [entry, is_new] = queues_.try_emplace(id);
    if (is_new) {
      for (const Rank rank : members_of(id, mesh_, 0))
        entry->second[mesh_[Group::pp].index_of(rank)];
    }
    return entry->second;
  }

  void complete_heads(Queues& queues) {
    if (std::ranges::any_of(queues, [](const auto& queue) { return queue.second.empty(); })) return;
    const auto& [first_stage, first] = *queues.begin();
    for (const auto& [stage, queue] : queues) {
      if (stage == first_stage) continue;
      if (!match(first.front(), queue.front()) ||
          !join_neighbours(first_stage, first.front(), stage, queue.front(), std::ssize(roles_))) {
        mismatch_ = mismatch(first_stage, first.front(), stage, queue.front());
        return;
      }
    }
    for (auto& [stage, queue] : queues) {
      players_[stage].incomplete.erase(handle_slot(queue.front()));
      queue.pop_front();
    }
  }

  [[nodiscard]] Rank rank_of(int64_t stage) const { return mesh_[Group::pp].member(0, stage); }

  [[nodiscard]] Diagnostic mismatch(int64_t stage_a, const Instruction& a, int64_t stage_b,
                                    const Instruction& b) const {
    const auto told = [&](int64_t stage, const Instruction& instruction) {
      const Value& value = instruction.value(handle_of(*instruction.op));
      return fmt::format("rank {}'s {} of {} {}", rank_of(stage), describe(instruction),
                         name_of(value.dtype), sizes_on(value.shape, mesh_, rank_of(stage)));
    };
    return {.rule = "schedule.mismatch",
            .key = "layout.schedule",
            .message = fmt::format("{} meets {}", told(stage_a, a), told(stage_b, b)),
            .help = "issue them in the same order on every member",
            .ranks = {rank_of(stage_a), rank_of(stage_b)}};
  }

  [[nodiscard]] Diagnostic deadlock(int64_t stage) const {
    std::vector<int64_t> chain;
    std::vector<std::string> links;
    while (std::ranges::find(chain, stage) == chain.end()) {
      chain.push_back(stage);
      const Player& player = players_[stage];
      if (player.incomplete.empty()) {
        links.push_back(fmt::format("rank {} has finished its step", rank_of(stage)));
        stage = chain.front();
        break;
      }
      const Queues& queues =
          queues_.at(player.cursor.done() ? player.incomplete.begin()->second
                                          : player.incomplete.at(handle_slot(*player.cursor)));
      const auto awaited =
          std::ranges::find_if(queues, [](const auto& q) { return q.second.empty(); });
      links.push_back(fmt::format("rank {} waits for rank {} in {}", rank_of(stage),
                                  rank_of(awaited->first), describe(queues.at(stage).front())));
      stage = awaited->first;
    }
    // Those before the cycle are only queueing behind it.
    const auto skipped = std::ranges::find(chain, stage) - chain.begin();
    Diagnostic diagnostic{.rule = "schedule.deadlock",
                          .key = "layout.schedule",
                          .message = fmt::format("deadlock: {}", fmt::join(links.begin() + skipped,
                                                                           links.end(), "; ")),
                          .help =
                              "order the stages' sends and "
                              "receives so that one of these ranks can go first"};
    for (size_t i = skipped; i < chain.size(); ++i) diagnostic.ranks.push_back(rank_of(chain[i]));
    return diagnostic;
  }

  const Mesh& mesh_;
  std::vector<Role> roles_;
  std::vector<Player> players_;
  std::map<CommunicatorId, Queues> queues_;
  std::optional<Diagnostic> mismatch_;
};

}  // namespace

void check_matching(const Program& program, Diagnostics& diagnostics) {
  if (auto fault = Playback(program).play()) diagnostics.push_back(std::move(*fault));
}

}  // namespace meshwright
