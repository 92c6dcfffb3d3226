#pragma once

#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

#include "planner/models/family.h"
#include "planner/nn/recurrent.h"

// What the families with recurrent layers share.
namespace meshwright {

/// A family's words for the sizes of its `RecurrentLayer`.
struct RecurrentWords {
  std::string_view heads, key_heads, key_dim, value_dim;  ///< Its keys in a plan.
  std::string_view key_heads_in_messages;
};

/// Those four, and `conv_kernel`.
ModelFields recurrent_fields(const RecurrentWords& words, RecurrentLayer& layer);

/// `fields` but for those that a family has no use for.
ModelFields without_fields(ModelFields fields, std::initializer_list<std::string_view> names);

void check_recurrent_sizes(const Field& field, const RecurrentWords& words,
                           const RecurrentLayer& layer);

/// Reports an `sp` that cannot deal out the heads which `tp` leaves to a rank. With `copies_keys`,
/// several ranks may share one head of keys.
void check_recurrent_split(const RecurrentWords& words, const RecurrentLayer& layer,
                           bool copies_keys, const Layout& layout, Diagnostics& diagnostics);

/// Replaces the weights and biases of the modules `{stem}{part}` by those of `{whole}`, which has
/// the rows of each part in turn: all of them, or those of each of `heads` equal runs.
void pack_modules(SavedTensors& tensors, std::string_view whole, std::string_view stem,
                  std::initializer_list<std::string_view> parts, int64_t heads = 1);

/// The same for a layer's convolutions, which become a `conv1d` as PyTorch shapes it.
void pack_convolutions(SavedTensors& tensors, std::initializer_list<std::string_view> parts,
                       const RecurrentLayer& layer);

}  // namespace meshwright
