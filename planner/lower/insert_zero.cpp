#include "planner/lower/insert_zero.h"

#include <algorithm>
#include <ranges>
#include <utility>

namespace meshwright {
namespace {

/// Indices of bucket units.
using Buckets = std::vector<int32_t>;

/// One walk over a chunk's units.
struct Pass {
  std::vector<Entry> entries;
  bool first = false;  ///< Of the step to read weights,
  bool last = false;   ///< or the last to write gradients.

  [[nodiscard]] bool reads_weights() const { return entries.front() != Entry::weights; }
};

class Weaver {
 public:
  Weaver(const std::vector<Unit>& units, const ZeroOptions& options)
      : units_(units), options_(options) {}

  /// A bucket's reduce-scatter runs beside the next unit's compute. In the last pass, its
  /// all-reduce runs beside all the rest.
  Routine insert_zero(const std::vector<int32_t>& sequence, const Pass& pass,
                      bool writes_gradients) {
    const std::vector<Service> services = services_of(sequence, pass, writes_gradients);
    const Service* scattering = nullptr;
    const auto finish_scatter = [&] {
      if (scattering == nullptr) return;
      call(scattering->scattered, Entry::await_scatter);
      call(std::exchange(scattering, nullptr)->complete, Entry::reduce);
    };
    for (size_t i = 0; i < services.size(); ++i) {
      const Service& service = services[i];
      fetch(services, i);
      call(service.begun, Entry::begin);
      // The two users of a tied bucket follow each other if the layers between scatter nothing.
      if (scattering != nullptr &&
          std::ranges::find_first_of(service.scattered, scattering->scattered) !=
              service.scattered.end()) {
        finish_scatter();
      }
      call(service.scattered, Entry::open_gradient);
      call(service.updated, Entry::open_gradient);
      for (const Entry entry : pass.entries) call({sequence[i]}, entry);
      call(service.dropped, Entry::drop_weights);
      update(service.updated);
      call(service.left, Entry::scatter);
      if (service.scattered.empty()) {
        call(service.complete, Entry::reduce);
        continue;
      }
      finish_scatter();
      call(service.scattered, Entry::scatter);
      scattering = &service;
      if (!options_.overlaps) finish_scatter();
    }
    finish_scatter();
    if (!options_.pipelined) {
      for (const Service& service : services) call(service.complete, Entry::await_reduce);
    }
    return std::move(routine_);
  }

  /// Weights that live for the step are all sent for at its start, in the order of their use.
  Routine begin() {
    Buckets early = buckets();
    std::erase_if(early, [&](int32_t bucket) { return begins_late(bucket); });
    call_with_step(early, Entry::begin);
    for (const int32_t bucket : buckets()) {
      if (sharded_state_of(bucket).weights_for_each_use) continue;
      call({bucket}, Entry::upload);
      call({bucket}, Entry::gather);
      if (!options_.overlaps) call({bucket}, Entry::await_gather);
    }
    return std::move(routine_);
  }

  /// Completes what the last backward pass has left undone.
  Routine finish() {
    Buckets all = buckets();
    std::erase_if(all, [&](int32_t bucket) { return updates_early(bucket); });
    for (const int32_t bucket : all) {
      if (sharded_state_of(bucket).weights_for_each_use || drops_early(bucket)) continue;
      call({bucket}, Entry::drop_weights);
    }
    if (!options_.overlaps || options_.pipelined) {
      for (const int32_t bucket : all | std::views::reverse) {
        const bool once = scatters(bucket) && !sharded_state_of(bucket).gradient_for_each_pass;
        if (once && !options_.overlaps) call({bucket}, Entry::scatter);
        if (once) call({bucket}, Entry::await_scatter);
        if (once || !options_.overlaps) call({bucket}, Entry::reduce);
        if (!options_.overlaps) call({bucket}, Entry::await_reduce);
      }
      if (options_.overlaps) call(all, Entry::await_reduce);
    }
    call_with_step(all, Entry::settle);
    call_with_step(all, Entry::update);
    return std::move(routine_);
  }

 private:
  /// What happens to a unit's buckets around its compute.
  struct Service {
    Buckets prefetched, fetched, awaited, dropped;
    Buckets scattered, complete;
    Buckets left;  ///< Scattered, but awaited by `finish`.
    Buckets begun, updated;
  };

  [[nodiscard]] const ShardedState& sharded_state_of(int32_t bucket) const {
    return units_[bucket].block->sharded_state.value();
  }

  [[nodiscard]] bool scatters(int32_t bucket) const {
    return !units_[bucket].block->bodies[Entry::scatter].empty();
  }

  [[nodiscard]] Buckets buckets() const {
    Buckets all;
    for (int32_t i = 0; i < std::ssize(units_); ++i) {
      if (units_[i].block->sharded_state) all.push_back(i);
    }
    return all;
  }

  /// The step unit's body follows the buckets' of the same kind.
  void call_with_step(const Buckets& some, Entry entry) {
    call(some, entry);
    call({kStepUnit}, entry);
  }

  /// On the host, `begin` also makes the weights that the forward pass needs. Under ZeRO 1 all
  /// gradients lie in one buffer, which the shard is a part of.
  [[nodiscard]] bool begins_late(int32_t bucket) const {
    const bool in_one_buffer = scatters(bucket) && !options_.syncs_once &&
                               !sharded_state_of(bucket).gradient_for_each_pass;
    return options_.late_gradients && !in_one_buffer &&
           !units_[bucket].block->values[sharded_state_of(bucket).master].on_host;
  }

  /// A tied gradient may have to wait for another stage's.
  [[nodiscard]] bool updates_early(int32_t bucket) const {
    const Replication& replication = sharded_state_of(bucket).bucket.replication;
    return options_.trains && options_.updates_in_backward && !replication.frozen &&
           !replication.tied;
  }

  [[nodiscard]] bool drops_early(int32_t bucket) const {
    const ShardedState& state = sharded_state_of(bucket);
    return options_.trains && options_.drops_early && !state.weights_for_each_use &&
           !state.bucket.replication.frozen && !updates_early(bucket);
  }

  /// All that is left to do for buckets whose last backward pass is over.
  void update(const Buckets& complete) {
    using enum Entry;
    for (const int32_t bucket : complete) {
      if (!sharded_state_of(bucket).weights_for_each_use) call({bucket}, drop_weights);
      for (const Entry entry :
           {scatter, await_scatter, reduce, await_reduce, settle, Entry::update}) {
        call({bucket}, entry);
      }
    }
  }

  void serve_weights(int32_t bucket, bool first, Service& service) const {
    const ShardedState& sharded_state = sharded_state_of(bucket);
    if (sharded_state.weights_for_each_use) {
      const bool ahead =
          options_.overlaps || units_[bucket].block->values[sharded_state.master].on_host;
      (ahead ? service.prefetched : service.fetched).push_back(bucket);
      service.dropped.push_back(bucket);
    }
    if (sharded_state.weights_for_each_use || (first && options_.overlaps))
      service.awaited.push_back(bucket);
  }

  void serve_gradient(int32_t bucket, bool last, Service& service) const {
    if (last && updates_early(bucket)) return service.updated.push_back(bucket);
    const bool each_pass = scatters(bucket) && sharded_state_of(bucket).gradient_for_each_pass;
    if (each_pass) service.scattered.push_back(bucket);
    if (!last || !options_.overlaps) return;
    const bool once = scatters(bucket) && !each_pass;
    if (once) (options_.pipelined ? service.left : service.scattered).push_back(bucket);
    if (!once || !options_.pipelined) service.complete.push_back(bucket);
  }

  /// Only a tied bucket has two users, and at least one layer runs between them.
  [[nodiscard]] std::vector<Service> services_of(const std::vector<int32_t>& sequence,
                                                 const Pass& pass, bool writes_gradients) const {
    const auto buckets_of = [&](int32_t unit) {
      return units_[unit].links | std::views::drop(kStepLink + 1);
    };
    std::vector<int> to_come(units_.size());
    for (const int32_t unit : sequence) {
      for (const int32_t bucket : buckets_of(unit)) ++to_come[bucket];
    }
    const std::vector<int> users = to_come;
    std::vector<Service> services(sequence.size());
    for (size_t i = 0; i < sequence.size(); ++i) {
      for (const int32_t bucket : buckets_of(sequence[i])) {
        const bool first = pass.first && to_come[bucket] == users[bucket];
        if (writes_gradients && begins_late(bucket) && to_come[bucket] == users[bucket]) {
          services[i].begun.push_back(bucket);
        }
        const bool last = --to_come[bucket] == 0 && pass.last;
        if (pass.reads_weights()) serve_weights(bucket, first, services[i]);
        if (writes_gradients) serve_gradient(bucket, last, services[i]);
        if (writes_gradients && last && drops_early(bucket)) services[i].dropped.push_back(bucket);
      }
    }
    if (options_.holds_last_layer && pass.entries.front() == Entry::forward &&
        services.size() > 1 && services.back().dropped.empty()) {
      std::swap(services.back().dropped, services[services.size() - 2].dropped);
    }
    return services;
  }

  /// Waits for the weights of unit `i`, and starts fetching those that follow. So the device holds
  /// two units' weights at a time.
  void fetch(const std::vector<Service>& services, size_t i) {
    const auto start = [&](size_t unit, Entry entry) {
      if (unit < services.size()) call(services[unit].prefetched, entry);
    };
    if (i == 0) {
      start(0, Entry::upload);
      start(0, Entry::gather);
      start(1, Entry::upload);
    }
    call(services[i].fetched, Entry::gather);
    call(services[i].awaited, Entry::await_gather);
    start(i + 1, Entry::gather);
    start(i + 2, Entry::upload);
  }

  void call(const std::vector<int32_t>& units, Entry entry) {
    for (const int32_t unit : units) {
      if (!units_[unit].block->bodies[entry].empty()) routine_.push_back({unit, entry});
    }
  }

  const std::vector<Unit>& units_;
  const ZeroOptions& options_;
  Routine routine_;
};

}  // namespace

Chunk insert_zero_into_chunk(const std::vector<Unit>& units, const std::vector<int32_t>& sequence,
                             const ZeroOptions& options) {
  using enum Entry;
  Chunk chunk;
  chunk[Phase::first_forward] =
      Weaver(units, options).insert_zero(sequence, {{forward}, true}, false);
  chunk[Phase::forward] = Weaver(units, options).insert_zero(sequence, {{forward}}, false);
  chunk[Phase::retire] = {{options.trains ? sequence.front() : sequence.back(), retire}};
  if (!options.trains) return chunk;

  std::vector<int32_t> reversed(sequence.rbegin(), sequence.rend());
  // A frozen encoder has no backward pass, and so needs no weights for one.
  std::erase_if(reversed, [&](int32_t unit) {
    const Block& block = *units[unit].block;
    return block.bodies[backward].empty() &&
           std::ranges::all_of(block.buckets, &Replication::frozen, &Bucket::replication);
  });
  const auto back = [&](std::vector<Entry> entries, bool last) {
    const bool writes_gradients = entries.back() == weights;
    return Weaver(units, options)
        .insert_zero(reversed, {std::move(entries), false, last}, writes_gradients);
  };
  chunk[Phase::backward] = back({backward, weights}, false);
  chunk[Phase::last_backward] = back({backward, weights}, true);
  if (options.splits) {
    chunk[Phase::inputs] = back({backward}, false);
    chunk[Phase::weights] = back({weights}, false);
    chunk[Phase::last_weights] = back({weights}, true);
  }
  return chunk;
}

void insert_zero_into_step(const std::vector<Unit>& units, const ZeroOptions& options,
                           Chunk& first) {
  first[Phase::begin] = Weaver(units, options).begin();
  first[Phase::finish] = Weaver(units, options).finish();
}

}  // namespace meshwright
