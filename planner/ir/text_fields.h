#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "planner/ir/program.h"

// The fields of each struct of a program, for the printer and the parser alike. A structured
// binding must name every field, so a struct that gains one does not compile until it is listed
// here.
namespace meshwright::text_form {

template <class T>
struct Fields;

/// The first `kSpecial` fields have a syntax of their own.
#define MESHWRIGHT_FIELDS(Type, special, ...)               \
  template <>                                               \
  struct Fields<Type> {                                     \
    static constexpr size_t kSpecial = special;             \
    static constexpr std::string_view kList = #__VA_ARGS__; \
    template <class Self>                                   \
    static auto of(Self& self) {                            \
      auto& [__VA_ARGS__] = self;                           \
      return std::tie(__VA_ARGS__);                         \
    }                                                       \
  }

MESHWRIGHT_FIELDS(Slice, 0, offset, length);
MESHWRIGHT_FIELDS(Collective, 0, group, members, split_dim, join_dim, used_alike, top_k, reach);
MESHWRIGHT_FIELDS(Transfer, 0, hop, channel, group, is_turn);
MESHWRIGHT_FIELDS(Feeding, 0, feed, tokens);
MESHWRIGHT_FIELDS(Counting, 0, tokens, whole_step);
MESHWRIGHT_FIELDS(Window, 0, slice, fp32_copies);
MESHWRIGHT_FIELDS(Selection, 0, dim, runs, heads);
MESHWRIGHT_FIELDS(Norm, 0, eps, width, centered);
MESHWRIGHT_FIELDS(RopeScaling, 0, factor, low_freq_factor, high_freq_factor,
                  original_max_position_embeddings, rope_type, beta_fast, beta_slow, truncate,
                  attention_factor, mscale_all_dim);
MESHWRIGHT_FIELDS(Rope, 0, theta, scaling, fraction);
MESHWRIGHT_FIELDS(RotarySpan, 0, first, origin, grid, tile, step);
MESHWRIGHT_FIELDS(Temperature, 0, period, gain);
MESHWRIGHT_FIELDS(Rotary, 0, rope, head_dim, tokens, skipped, interleaved, spans, axes, pair_axes,
                  temperature, inverse);
MESHWRIGHT_FIELDS(Heads, 0, head_dim);
MESHWRIGHT_FIELDS(Attention, 0, head_dim, keys, causal, first_query, share, ring, window, chunk,
                  scale, soft_cap, query_positions, key_positions, paged, common_keys);
MESHWRIGHT_FIELDS(Recurrence, 0, key_dim, chunk, least_step);
MESHWRIGHT_FIELDS(Gating, 0, function, limit, offset);
MESHWRIGHT_FIELDS(Affine, 0, factor, offset);
MESHWRIGHT_FIELDS(Mix, 0, a_rows, b_rows, transpose_a, transpose_b);
MESHWRIGHT_FIELDS(Experts, 0, count, top_k, ffn, shared, heads, scoring, normalize, scale, biased,
                  groups, top_groups);
MESHWRIGHT_FIELDS(Destinations, 0, experts, heads, ep, etp);
MESHWRIGHT_FIELDS(Count, 0, value);
MESHWRIGHT_FIELDS(Scalar, 0, value);
MESHWRIGHT_FIELDS(Probe, 0, subject, tokens, first_feature);
MESHWRIGHT_FIELDS(Opaque, 0, name, flops, bytes);

MESHWRIGHT_FIELDS(Op, 6, kind, inputs, outputs, attributes, updates, stream, modules, variants);
MESHWRIGHT_FIELDS(Link, 0, index, buffer, offset);
MESHWRIGHT_FIELDS(Value, 2, shape, dtype, use, scope, link, on_host, element_bytes, is_view,
                  in_registers, is_detached, copies);
MESHWRIGHT_FIELDS(Parameter, 0, name, rows, columns, own_rows, own_columns, mean, deviation,
                  is_vector, is_buffer, is_adapter, count, own_count, offset);
MESHWRIGHT_FIELDS(Replication, 0, group, copies, partial, tied, owners, frozen, whole);
MESHWRIGHT_FIELDS(Bucket, 0, replication, parameters, length, element_bytes);
MESHWRIGHT_FIELDS(ShardedState, 0, bucket, shards, master, moments, weights_for_each_use,
                  gradient_for_each_pass, ddp_bucket);
MESHWRIGHT_FIELDS(Block, 3, name, values, bodies, buckets, sharded_state);
MESHWRIGHT_FIELDS(Unit, 1, block, layer, links, chunk);
MESHWRIGHT_FIELDS(Pacing, 0, peers, host_leads, receives_early, bounds_slowdown);
#undef MESHWRIGHT_FIELDS

/// The `index`-th of the names in `a, b, c`.
constexpr std::string_view field_name(std::string_view list, size_t index) {
  for (; index > 0; --index) list.remove_prefix(list.find(' ') + 1);
  return list.substr(0, list.find(','));
}

/// Calls `visit(name, field, its default)` for each field that is not special.
template <class Struct, class Visit>
void for_each_field(Struct& value, Visit visit) {
  using Own = Fields<std::remove_const_t<Struct>>;
  static const std::remove_const_t<Struct> usual{};
  const auto fields = Own::of(value);
  const auto defaults = Own::of(usual);
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    (visit(field_name(Own::kList, Own::kSpecial + kIndex), std::get<Own::kSpecial + kIndex>(fields),
           std::get<Own::kSpecial + kIndex>(defaults)),
     ...);
  }(std::make_index_sequence<std::tuple_size_v<decltype(fields)> - Own::kSpecial>());
}

template <class T>
concept HasFields = requires { Fields<T>::kSpecial; };

}  // namespace meshwright::text_form
