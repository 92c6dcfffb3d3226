#include <utility>

#include "planner/base/integers.h"
#include "planner/lower/sharding.h"
#include "planner/lower/step_block.h"

namespace meshwright {
namespace {

using buffer::kGradient;
using buffer::kWeights;

class BucketWriter {
 public:
  BucketWriter(const Bucket& bucket, const Sharding& sharding)
      : replication_(bucket.replication),
        sharding_(sharding),
        shard_length_(bucket.length.combine(sharding.shards.members, ceil_div)) {
    block_.name = "the bucket of " + bucket.parameters.front().name;
    const Shape whole{shard_length_ * sharding.shards.members};
    block_.add({whole, sharding.dtype, Use::weights, Scope::unit});
    block_.add({whole, DType::fp32, Use::gradients, Scope::unit});

    const DType kept = replication_.frozen ? sharding.dtype : DType::fp32;
    casts_ = kept != sharding.dtype;
    const bool works_on_master = sharding.zero == 0 && !casts_ && !sharding.on_host;
    master_ = works_on_master ? kWeights : state(Use::weights, kept);
    owned_gradient_ = sharding.zero == 0 ? kGradient : shard(Use::gradients);
    if (!replication_.frozen) moments_ = {state(Use::optimizer), state(Use::optimizer)};
    block_.sharded_state = {bucket,   sharding.shards,   master_,
                            moments_, sharding.streamed, sharding.scatters_each_pass};
    if (sharding.is_looked_up) block_.values[kWeights].is_view = master_ != kWeights;
    if (sharding.narrow_gradient) block_.values[kGradient].element_bytes = bytes_of(sharding.dtype);
  }

  /// From the master to the working weights: a cast, an upload and a gather, as far as needed.
  void write_gather() {
    if (master_ == kWeights) return;
    emit(Entry::drop_weights, {OpKind::release, {kWeights}});
    const bool gathers = sharding_.zero > 0;
    ValueId part = master_;
    if (casts_ || sharding_.on_host)
      part = gathers ? shard(Use::weights, sharding_.dtype) : kWeights;

    if (sharding_.on_host) {
      start(gathers ? Entry::upload : Entry::gather, gathers ? Entry::gather : Entry::await_gather,
            {OpKind::copy, {cast_on_host()}, {part}, {}, {}, Stream::copy});
    } else if (casts_) {
      emit(Entry::gather, {OpKind::cast, {master_}, {part}});
    }
    if (!gathers) return;
    start(Entry::gather, Entry::await_gather,
          {OpKind::all_gather, {part}, {kWeights}, sharding_.shards, {}, Stream::shard});
    if (part != master_) emit(Entry::await_gather, {OpKind::release, {part}});
  }

  void write_scatter() {
    const bool each_pass = sharding_.scatters_each_pass;
    emit(Entry::begin, {OpKind::fill, {}, {each_pass ? owned_gradient_ : kGradient}, Scalar{0}});
    if (sharding_.zero == 0) return;

    const ValueId incoming = each_pass ? shard(Use::gradients) : owned_gradient_;
    if (sharding_.cuts_shard) {
      sum(Entry::scatter, Entry::scatter, kGradient);
      emit(Entry::scatter, {OpKind::own_part, {kGradient}, {incoming}, sharding_.shards});
    } else {
      start(Entry::scatter, Entry::await_scatter,
            {OpKind::reduce_scatter, {kGradient}, {incoming}, sharding_.shards, {}, Stream::shard});
    }
    emit(Entry::await_scatter, {OpKind::release, {kGradient}});
    if (each_pass) {
      emit(Entry::open_gradient, {OpKind::fill, {}, {kGradient}, Scalar{0}});
      add_into_gradient(Entry::await_scatter, incoming);
    }
  }

  void write_reduce() {
    if (!sharding_.cuts_shard) sum(Entry::reduce, Entry::await_reduce, owned_gradient_);
  }

  void write_settle() {
    if (sharding_.sums_copies) {
      start(Entry::settle, Entry::settle,
            all_reduce({replication_.group, replication_.copies}, owned_gradient_));
    }
    if (sharding_.sums_tied) exchange_with_tied_copy(sharding_.tied_hop);
    if (sharding_.divisor) divide(block_, Entry::settle, owned_gradient_, *sharding_.divisor);
    emit(Entry::settle, {OpKind::probe, {owned_gradient_}, {}, Probe{Subject::gradient}});
    if (const double share = sharding_.norm_share.value_or(0); share > 0) {
      const ValueId total = block_.add(step_buffer(buffer::squared_norm_of(replication_.owners)));
      emit(Entry::settle, {OpKind::sum_squares, {owned_gradient_}, {}, Scalar{share}, {total}});
    }
  }

  void write_update() {
    if (sharding_.norm_share) {
      const ValueId total = block_.add(step_buffer(buffer::kSquaredNorm));
      emit(Entry::update, {OpKind::clip, {total}, {}, {}, {owned_gradient_}});
    }
    const ValueId gradient = sharding_.on_host ? state(Use::gradients) : owned_gradient_;
    if (sharding_.on_host) {
      start(Entry::update, Entry::update,
            {OpKind::copy, {owned_gradient_}, {gradient}, {}, {}, Stream::copy});
      emit(Entry::update, {OpKind::release, {owned_gradient_}});
    }
    emit(Entry::update, {OpKind::adamw, {gradient}, {}, {}, {master_, moments_[0], moments_[1]}});
    emit(Entry::update, {OpKind::release, {gradient}});
    emit(Entry::update, {OpKind::probe, {master_}, {}, Probe{Subject::weights}});
  }

  /// DistributedDataParallel copies the gradients, which are in the type of the model's weights.
  void add_ddp_bucket() {
    if (block_.bodies[Entry::scatter].empty() && block_.bodies[Entry::reduce].empty()) return;
    const DType dtype = sharding_.under_autocast ? DType::fp32 : sharding_.dtype;
    block_.sharded_state.value().ddp_bucket =
        block_.add({.shape = block_.values[kWeights].shape,
                    .dtype = dtype,
                    .use = Use::gradients,
                    .scope = Scope::unit,
                    .element_bytes = static_cast<double>(bytes_of(dtype))});
  }

  Block take() { return std::move(block_); }

 private:
  /// Once a step, however often it is uploaded.
  ValueId cast_on_host() {
    if (!casts_) return master_;
    const ValueId working = state(Use::weights, sharding_.dtype);
    emit(Entry::begin, {OpKind::cast, {master_}, {working}});
    emit(Entry::update, {OpKind::release, {working}});
    return working;
  }

  /// Only the last of the sums runs beside compute, since each needs the one before.
  void sum(Entry entry, Entry awaited_in, ValueId gradient) {
    for (const Collective& over : sharding_.sums) {
      start(entry, &over == &sharding_.sums.back() ? awaited_in : entry,
            all_reduce(over, gradient));
    }
  }

  /// Both copies add the same two numbers, so they stay equal bit for bit.
  void exchange_with_tied_copy(int64_t hop) {
    const Channel out = hop > 0 ? Channel::forward : Channel::backward;
    const Channel in = hop > 0 ? Channel::backward : Channel::forward;
    const ValueId other = shard(Use::gradients);
    const Op send{OpKind::send, {owned_gradient_}, {}, Transfer{hop, out}, {}, Stream::pipeline};
    emit(Entry::settle, send);
    start(Entry::settle, Entry::settle,
          {OpKind::receive, {}, {other}, Transfer{hop, in}, {}, Stream::pipeline});
    emit(Entry::settle, wait_for(send));
    add_into_gradient(Entry::settle, other);
  }

  void add_into_gradient(Entry entry, ValueId part) {
    emit(entry, {OpKind::accumulate, {part}, {}, {}, {owned_gradient_}});
    emit(entry, {OpKind::release, {part}});
  }

  static Op all_reduce(Collective over, ValueId gradient) {
    return {OpKind::all_reduce, {}, {}, over, {gradient}, Stream::replica};
  }

  ValueId shard(Use use, DType dtype = DType::fp32) {
    return block_.add({{shard_length_}, dtype, use, Scope::unit});
  }
  /// A shard that lives where the optimizer does.
  ValueId state(Use use, DType dtype = DType::fp32) {
    return block_.add({{shard_length_}, dtype, use, Scope::unit, {}, sharding_.on_host});
  }

  void emit(Entry entry, Op op) { block_.bodies[entry].push_back(std::move(op)); }
  void start(Entry entry, Entry awaited_in, const Op& op) {
    emit(entry, op);
    emit(awaited_in, wait_for(op));
  }

  Replication replication_;
  const Sharding& sharding_;
  LocalInt shard_length_;
  Block block_;
  bool casts_ = false;
  ValueId master_ = 0;
  ValueId owned_gradient_ = 0;  ///< What the optimizer reads: the whole gradient, or a shard.
  ValueIds moments_;
};

}  // namespace

Block bucket_block(const Bucket& bucket, const Sharding& sharding) {
  BucketWriter writer(bucket, sharding);
  writer.write_gather();
  if (!bucket.replication.frozen) {
    writer.write_scatter();
    writer.write_reduce();
    writer.write_settle();
    writer.write_update();
    if (sharding.has_ddp_bucket) writer.add_ddp_bucket();
  }
  return writer.take();
}

}  // namespace meshwright
