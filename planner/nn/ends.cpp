#include "planner/nn/ends.h"

#include <algorithm>

#include "planner/mesh/wiring_values.h"
#include "planner/nn/attention.h"

namespace meshwright {
namespace {

/// Of the mean loss of the further tokens. It is Megatron-LM's default.
constexpr double kFurtherTokensWeight = 0.1;

/// Wan2.1's default. Any scale but 1 makes both branches count.
constexpr double kGuidanceScale = 5;

Runs own_tokens(const Builder& builder) { return own_tokens(builder.recipe(), builder.parallel()); }

Node read(Builder& builder, Feed feed, const Runs& tokens, int64_t features) {
  return builder.emit(OpKind::feed, {}, builder.activation(length_of(tokens), features),
                      Feeding{feed, tokens});
}

Node read_ids(Builder& builder, Feed feed, const Runs& tokens) {
  return builder.emit(OpKind::feed, {},
                      {{length_of(tokens), builder.parallel().batch}, DType::int64},
                      Feeding{feed, tokens});
}

Window own_vocabulary(const Builder& builder) {
  return {split_evenly(builder.part().text().vocab, Group::tp, builder.parallel().tp)};
}

Node table(Builder& builder, const std::string& name, int64_t rows, const Slice& own,
           Replication replication, Placement placement) {
  const int64_t hidden = builder.part().hidden;
  return builder.parameter({name + ".weight", rows, hidden, own, {0, hidden}, 0, unit_gain(hidden)},
                           replication, placement);
}

Node vocabulary_table(Builder& builder, const std::string& name, bool is_shared = false) {
  const TextStream& text = builder.part().text();
  return table(builder, name, text.vocab, own_vocabulary(builder).slice,
               {.tied = text.tied_embeddings || is_shared}, Placement::varying);
}

Node look_up(Node ids, Node table, const Window& rows) {
  Builder& builder = *ids.builder;
  return builder.emit(OpKind::embed, {ids, table},
                      builder.activation(ids.shape()[kTokenDim], table.features()), rows);
}

/// The tokens that a rank's loss is over. If they are gathered, so is `x`, with its short shards
/// padded.
Runs gather_for_loss(Node& x) {
  Builder& builder = *x.builder;
  const Recipe& recipe = builder.recipe();
  const ParallelConfig& parallel = builder.parallel();
  if (recipe.wiring.loss != LossMode::gathered || !recipe.workload.trains()) {
    return own_tokens(builder);
  }
  const LocalInt own = x.shape()[kTokenDim].bound();
  if (own.varies_over()) {
    x = builder.emit(OpKind::select, {x}, x.with(kTokenDim, own.largest()),
                     Selection{kTokenDim, {{0, own.largest()}}});
  }
  x = builder.collective(OpKind::all_gather, x, {Group::sequence, parallel.sp()});
  Runs all;
  for (int64_t member = 0; member < parallel.sp(); ++member) {
    const Runs tokens = tokens_of(recipe, parallel, member);
    all.insert(all.end(), tokens.begin(), tokens.end());
    all.push_back({recipe.workload.seq_len, own.largest() - length_of(tokens).largest()});
  }
  return all;
}

/// `kind` makes a loss of `inputs` and of the number that it is the mean over.
Node mean_loss(OpKind kind, std::vector<Node> inputs, const Runs& tokens) {
  Builder& builder = *inputs.front().builder;
  const Wiring& wiring = builder.recipe().wiring;
  inputs.push_back(wiring.loss == LossMode::global_mean
                       ? builder.step_value(buffer::kLabelCount)
                       : builder.emit(OpKind::count_targets, {}, {}, Counting{tokens}));
  return builder.emit(kind, inputs, {});
}

Block minimize(Node loss) {
  Builder& builder = *loss.builder;
  if (is_written(builder.recipe().wiring, Wired::loss_scale)) {
    loss = loss * builder.emit(OpKind::wired, {}, {}, Wired::loss_scale);
  }
  builder.effect(OpKind::minimize, {loss}, {}, {builder.step_value(buffer::kLoss)});
  return builder.finish();
}

Runs shifted_by(int64_t positions, Runs tokens) {
  for (Slice& run : tokens) run.offset = run.offset + positions;
  return tokens;
}

/// The loss of predicting, at each position, the label of the position that is `ahead` of it. Each
/// rank reduces its part of the vocabulary to two numbers a token, and one gather shares them.
Node token_loss(Node x, Node weights, double cap, int64_t ahead) {
  Builder& builder = *x.builder;
  const Window rows = own_vocabulary(builder);
  x = builder.enter_tp(x);
  const Runs tokens = gather_for_loss(x);
  const Node logits = soft_cap(
      builder.emit(OpKind::linear, {x, weights}, x.with(kFeatureDim, rows.slice.length)), cap);
  if (ahead == 0) {
    builder.effect(OpKind::probe, {logits}, Probe{Subject::outputs, tokens, rows.slice.offset});
  }

  const Node labels = read_ids(builder, Feed::labels, shifted_by(ahead, tokens));
  Node stats = builder.emit(OpKind::logit_stats, {logits, labels},
                            {{1, 2, labels.shape()[0], labels.shape()[1]}, DType::fp32}, rows);
  stats = builder.collective(
      OpKind::all_gather, stats,
      {.group = Group::tp, .members = builder.parallel().tp, .used_alike = true});
  stats.placement = Placement::alike;
  return mean_loss(OpKind::cross_entropy, {stats, labels}, tokens);
}

/// Ends the block with the logits from which a request's next token is drawn, whole on every rank.
/// Without a cache, it gives those of the last `output_len` positions.
Block last_logits(Node x, Node weights, double cap) {
  Builder& builder = *x.builder;
  const Workload& workload = builder.recipe().workload;
  const int64_t count =
      uses_cache(builder) ? 1 : std::clamp<int64_t>(workload.output_len, 1, workload.seq_len);
  const int64_t first = workload.seq_len - count;
  const auto selected = [&](Node from, int dim, const Runs& runs) {
    if (length_of(runs) == from.shape()[dim].bound()) return from;
    return builder.emit(OpKind::select, {from}, from.with(dim, length_of(runs)),
                        Selection{dim, runs});
  };
  const Slice own = own_vocabulary(builder).slice;
  x = selected(x, kTokenDim, {{first, count}});
  Node logits = builder.emit(OpKind::linear, {x, weights}, x.with(kFeatureDim, own.length));

  if (const int64_t tp = builder.parallel().tp; tp > 1) {
    const int64_t widest = own.length.largest();
    logits = selected(logits, kFeatureDim, {{0, widest}});
    logits = unstack_heads(builder.collective(OpKind::all_gather, logits, {Group::tp, tp}), tp);
    Runs rows;
    for (const int64_t length : own.length.by_member()) {
      rows.push_back({std::ssize(rows) * widest, length});
    }
    if (!rows.empty()) logits = selected(logits, kFeatureDim, rows);
  }
  builder.effect(OpKind::probe, {soft_cap(logits, cap)},
                 Probe{Subject::outputs, {{workload.cached + first, count}}});
  return builder.finish();
}

/// The first `cfg` rank, or the first half of the batch, has the conditional branch.
Node guide(Node y) {
  Builder& builder = *y.builder;
  const int dim = builder.parallel().cfg > 1 ? kTokenDim : kBatchDim;
  const LocalInt length = dim == kTokenDim ? y.shape()[dim].bound() : builder.parallel().batch;
  y = builder.collective(OpKind::all_gather, y, {Group::cfg, builder.parallel().cfg});
  const auto branch = [&](int64_t index, double weight) {
    const Selection part{dim, {{length * index, length}}};
    return affine(builder.emit(OpKind::select, {y}, y.with(dim, length), part), weight);
  };
  const Node conditional = branch(0, kGuidanceScale);
  return conditional + branch(1, 1 - kGuidanceScale);
}

}  // namespace

Node read_own(Builder& builder, Feed feed, int64_t features) {
  return read(builder, feed, own_tokens(builder), features);
}

Node read_own_prompt(Builder& builder) {
  const Slice own =
      own_prompt_tokens(builder.part(), builder.recipe().workload, builder.parallel());
  return read(builder, Feed::text, {own}, builder.part().latents().text_dim);
}

Node read_all(Builder& builder, Feed feed, int64_t tokens, int64_t features) {
  return read(builder, feed, {{0, tokens}}, features);
}

Node token_embedding(Builder& builder, const std::string& name, bool head_reads_it) {
  const Node ids = read_ids(builder, Feed::tokens, own_tokens(builder));
  return builder.leave_tp(
      look_up(ids, vocabulary_table(builder, name, head_reads_it), own_vocabulary(builder)));
}

Node position_embedding(Builder& builder, const std::string& name, int64_t rows) {
  const Node ids = into_stream(read_ids(builder, Feed::positions, own_positions(builder)));
  const Replication copies{Group::tp, builder.parallel().tp, ids.placement != Placement::alike};
  return look_up(ids, table(builder, name, rows, {0, rows}, copies, ids.placement), {{0, rows}});
}

Block next_token_loss(const std::string& name, Node x, const HeadOptions& options) {
  Builder& builder = *x.builder;
  const Node weights = vocabulary_table(builder, name);
  if (builder.recipe().workload.generates()) return last_logits(x, weights, options.soft_cap);
  Node loss = token_loss(x, weights, options.soft_cap, 0);
  const auto& [layers, embedding, predict] = options.further;
  if (layers == 0) return minimize(loss);

  const Node table = embedding == name ? weights : vocabulary_table(builder, embedding, true);
  for (int64_t ahead = 1; ahead <= layers; ++ahead) {
    const Node ids = read_ids(builder, Feed::tokens, shifted_by(ahead, own_tokens(builder)));
    x = predict(ahead - 1, x, builder.leave_tp(look_up(ids, table, own_vocabulary(builder))));
    loss = loss + affine(token_loss(x, weights, options.soft_cap, ahead),
                         kFurtherTokensWeight / static_cast<double>(layers));
  }
  return minimize(loss);
}

Block diffusion_output(Node x, const std::function<Node(Node)>& project) {
  Builder& builder = *x.builder;
  const Recipe& recipe = builder.recipe();
  x = out_of_stream(x);
  const Runs tokens = gather_for_loss(x);
  Node y = project(x);
  y = y * read(builder, Feed::mask, tokens, y.features());
  if (recipe.workload.guidance) y = guide(y);
  builder.effect(OpKind::probe, {y}, Probe{Subject::outputs, tokens});
  if (!recipe.workload.trains()) return builder.finish();
  return minimize(mean_loss(OpKind::squared_error,
                            {y, read(builder, Feed::target, tokens, y.features())}, tokens));
}

}  // namespace meshwright
