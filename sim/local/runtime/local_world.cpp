#include "sim/local/runtime/local_world.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <numeric>
#include <set>
#include <stdexcept>
#include <unordered_map>
#include <utility>

namespace meshwright {
namespace {

std::set<LocalInt> varying_sizes(const RoleCode& code) {
  std::set<LocalInt> found;
  for (const Unit& unit : code.units) {
    for (const Value& value : unit.block->values) {
      for (const Size& size : value.shape) found.insert(size.bound());
      if (value.link.offset) found.insert(value.link.offset.value());
    }
  }
  std::erase_if(found, [](const LocalInt& value) { return !value.varies_over(); });
  return found;
}

/// Applies a collective to `x`, which is [group, member, ...], and gives the same arrangement, or
/// one member for all if they get the same.
Tensor apply_collective(const Op& op, const Tensor& x) {
  const int64_t members = x.size(1);
  if (op.kind == OpKind::all_reduce) return x.sum(1, /*keepdim=*/true);
  if (op.kind == OpKind::all_gather) return x.flatten(1, 2).unsqueeze(1);
  if (op.kind == OpKind::reduce_scatter) return x.sum(1).unflatten(1, {members, -1});

  const int64_t split = op.get<Collective>().split_dim + 2;
  const int64_t join = op.get<Collective>().join_dim + 2;
  // [group, receiver, sender, ...], then the senders' pieces are laid along `join`.
  const Tensor pieces = x.unflatten(split, {members, -1}).movedim(split, 1);
  return pieces.movedim(2, join).flatten(join, join + 1).contiguous();
}

/// Of contiguous tensors with rows of equal size. Indexing would go element by element.
void copy_row(const Tensor& from, int64_t from_row, const Tensor& to, int64_t to_row,
              size_t bytes) {
  // The gradient rules of collectives are held against autograd, which does not see a `memcpy`.
  if (from.requires_grad()) {
    const auto length = static_cast<int64_t>(bytes) / from.element_size();
    to.view({-1, length})[to_row].copy_(from.view({-1, length})[from_row]);
    return;
  }
  std::memcpy(static_cast<char*>(to.data_ptr()) + to_row * bytes,
              static_cast<const char*>(from.const_data_ptr()) + from_row * bytes, bytes);
}

size_t row_bytes(const Tensor& x) { return x.nbytes() / x.size(0); }

}  // namespace

std::vector<std::vector<Rank>> cohorts_of(const Program& program) {
  std::vector<std::vector<Rank>> cohorts;
  for (const Role& role : program.roles) {
    const std::set<LocalInt> sizes = varying_sizes(*role.code);
    std::map<std::vector<int64_t>, std::vector<Rank>> by_sizes;
    for (Rank rank = 0; rank < program.mesh.world_size(); ++rank) {
      const int64_t member = program.mesh[program.roles_over].index_of(rank);
      if (!std::ranges::binary_search(role.members, member)) continue;
      std::vector<int64_t> key;
      key.reserve(sizes.size());
      for (const LocalInt& size : sizes) key.push_back(size.on(program.mesh, rank));
      by_sizes[key].push_back(rank);
    }
    for (auto& [key, ranks] : by_sizes) cohorts.push_back(std::move(ranks));
  }
  return cohorts;
}

class LocalWorld::Meeting {
  /// Set by the thread that completes the op.
  struct Result {
    Tensor tensor;  ///< Undefined for a send.
    std::atomic<bool> is_set = false;

    void set(Tensor value) {
      tensor = std::move(value);
      is_set = true;
    }
  };

  class LocalWork : public Work {
   public:
    explicit LocalWork(std::shared_ptr<const Result> result) : result_(std::move(result)) {}
    [[nodiscard]] bool can_wait() const override { return result_->is_set; }
    Tensor wait() override { return result_->tensor; }

   private:
    std::shared_ptr<const Result> result_;
  };

 public:
  /// Finds the groups that `cohort` is in, then those of the cohorts that they reach, and so on.
  Meeting(const LocalWorld& world, const CommunicatorId& id, size_t cohort) {
    struct Place {
      int64_t group, member;
    };
    std::unordered_map<Rank, Place> places;
    std::vector<size_t> reached{cohort};
    for (size_t next = 0; next < reached.size(); ++next) {
      std::vector<int64_t> groups;
      std::vector<int64_t> members;
      for (const Rank rank : world.cohorts_[reached[next]]) {
        if (!places.contains(rank)) {
          members_ = 0;
          for (const Rank member : members_of(id, world.mesh_, rank)) {
            places[member] = {groups_, members_++};
            const size_t other = world.cohort_of_[member];
            if (std::ranges::find(reached, other) == reached.end()) reached.push_back(other);
          }
          ++groups_;
        }
        groups.push_back(places[rank].group);
        members.push_back(places[rank].member);
      }
      participants_[reached[next]] = {std::move(groups), std::move(members)};
    }
  }

  [[nodiscard]] std::vector<size_t> cohorts() const {
    std::vector<size_t> all;
    all.reserve(participants_.size());
    for (const auto& [cohort, participant] : participants_) all.push_back(cohort);
    return all;
  }

  std::unique_ptr<Work> arrive(size_t cohort, const Message& message) {
    const auto result = std::make_shared<Result>();
    const std::scoped_lock lock(mutex_);
    participants_.at(cohort).queue.push_back({message, result});
    if (std::ranges::none_of(participants_, [](const auto& participant) {
          return participant.second.queue.empty();
        })) {
      message.op.kind == OpKind::exchange_rows ? exchange_rows() : complete();
      for (auto& [member, participant] : participants_) participant.queue.pop_front();
    }
    return std::make_unique<LocalWork>(result);
  }

 private:
  struct Arrival {
    Message message;
    std::shared_ptr<Result> result;
  };
  /// A cohort's queue, and for each of its ranks the group and the index in it.
  struct Participant {
    std::vector<int64_t> group, member;
    std::deque<Arrival> queue;
  };

  void complete() {
    const Op& op = participants_.begin()->second.queue.front().message.op;
    Tensor all = all_sources();
    const bool moves_rows = is_transfer(op.kind) || op.kind == OpKind::shift;
    if (!moves_rows) all = apply_collective(op, all);
    const int64_t kept = all.size(1);
    for (auto& [cohort, participant] : participants_) {
      const Arrival& arrival = participant.queue.front();
      if (arrival.message.op.kind == OpKind::send) {
        arrival.result->set({});
        continue;
      }
      std::vector<int64_t> sizes = all.sizes().slice(1).vec();
      sizes.front() = std::ssize(participant.group);
      const Tensor result = at::empty(sizes, all.options());
      const size_t bytes = row_bytes(result);
      // A receiver follows its sender, as a member of a ring does.
      for_each_rank(participant, kept, [&](int64_t row, int64_t group, int64_t member) {
        const int64_t from = (member + kept - (moves_rows ? 1 : 0)) % kept;
        copy_row(all, group + from, result, row, bytes);
      });
      arrival.result->set(result);
    }
  }

  /// Whether it has all the ranks, group after group.
  [[nodiscard]] bool lies_in_order(const Participant& participant) const {
    int64_t in_place = 0;
    for_each_rank(participant, members_, [&](int64_t row, int64_t group, int64_t member) {
      in_place += row == group + member ? 1 : 0;
    });
    return in_place == groups_ * members_;
  }

  /// As [group, member, ...]. A receiver's place is not written.
  [[nodiscard]] Tensor all_sources() const {
    if (const Participant& only = participants_.begin()->second; lies_in_order(only)) {
      return only.queue.front().message.source.contiguous().unflatten(0, {groups_, members_});
    }
    Tensor all;
    for (const auto& [cohort, participant] : participants_) {
      const Tensor& given = participant.queue.front().message.source;
      if (!given.defined()) continue;
      const Tensor source = given.contiguous();
      if (!all.defined()) {
        std::vector<int64_t> sizes = source.sizes().vec();
        sizes.front() = groups_ * members_;
        all = at::empty(sizes, source.options());
      }
      const size_t bytes = row_bytes(source);
      if (source.sizes().slice(1) != all.sizes().slice(1) || source.dtype() != all.dtype()) {
        throw std::logic_error("the members of a group send tensors that differ in shape or type");
      }
      for_each_rank(participant, members_, [&](int64_t row, int64_t group, int64_t member) {
        copy_row(source, row, all, group + member, bytes);
      });
    }
    return all.unflatten(0, {groups_, members_});
  }

  /// Calls `visit(row, members of all earlier groups, index in its own)` for each rank.
  template <class Visit>
  static void for_each_rank(const Participant& participant, int64_t members, Visit visit) {
    for (int64_t row = 0; row < std::ssize(participant.group); ++row) {
      visit(row, participant.group[row] * members, participant.member[row]);
    }
  }

  /// Lays all ranks' rows end to end after one of zeros, and picks each result from those.
  void exchange_rows() {
    Tensors sources;
    std::vector<int64_t> starts(groups_ * members_ * members_);  // By sender, then receiver.
    int64_t next = 1;
    for (const auto& [cohort, participant] : participants_) {
      const Message& message = participant.queue.front().message;
      const auto sent = message.rows_sent.accessor<int64_t, 2>();
      if (sources.empty()) sources.push_back(at::zeros_like(message.source[0].narrow(0, 0, 1)));
      sources.push_back(message.source.flatten(0, 1));
      for_each_rank(participant, members_, [&](int64_t row, int64_t group, int64_t member) {
        for (int64_t to = 0, at = next; to < members_; at += sent[row][to++]) {
          starts[(group + member) * members_ + to] = at;
        }
        next += message.source.size(1);
      });
    }
    const Tensor all = at::cat(sources);
    for (const auto& [cohort, participant] : participants_) {
      const auto& [message, result] = participant.queue.front();
      const auto received = message.rows_received.accessor<int64_t, 2>();
      const int64_t rows = message.result_sizes[1];
      std::vector<int64_t> index(message.result_sizes[0] * rows);
      for_each_rank(participant, members_, [&](int64_t row, int64_t group, int64_t member) {
        auto at = index.begin() + row * rows;
        for (int64_t from = 0; from < members_; at += received[row][from++]) {
          std::iota(at, at + received[row][from], starts[(group + from) * members_ + member]);
        }
      });
      result->set(all.index_select(0, at::tensor(index, at::kLong)).view(message.result_sizes));
    }
  }

  std::mutex mutex_;
  std::map<size_t, Participant> participants_;
  int64_t groups_ = 0;
  int64_t members_ = 0;
};

class LocalWorld::Port : public Communicator {
 public:
  Port(LocalWorld& world, size_t cohort) : world_(world), cohort_(cohort) {}

  std::unique_ptr<Work> start(const Message& message) override {
    return world_.meeting(message.id, cohort_).arrive(cohort_, message);
  }

 private:
  LocalWorld& world_;
  size_t cohort_;
};

LocalWorld::LocalWorld(const Mesh& mesh, const std::vector<std::vector<Rank>>& cohorts)
    : mesh_(mesh), cohorts_(cohorts), cohort_of_(mesh.world_size()) {
  for (size_t cohort = 0; cohort < cohorts.size(); ++cohort) {
    for (const Rank rank : cohorts[cohort]) cohort_of_[rank] = cohort;
    ports_.push_back(std::make_unique<Port>(*this, cohort));
  }
}

LocalWorld::~LocalWorld() = default;

Communicator& LocalWorld::communicator(size_t cohort) { return *ports_[cohort]; }

LocalWorld::Meeting& LocalWorld::meeting(const CommunicatorId& id, size_t cohort) {
  const std::scoped_lock lock(mutex_);
  if (!meetings_.contains({id, cohort})) {
    const auto meeting = std::make_shared<Meeting>(*this, id, cohort);
    for (const size_t member : meeting->cohorts()) meetings_[{id, member}] = meeting;
  }
  return *meetings_.at({id, cohort});
}

}  // namespace meshwright
