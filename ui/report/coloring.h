#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ui/report/palette.h"
#include "ui/report/picture.h"

namespace meshwright::report {

/// What the colour of a rank stands for.
struct Coloring {
  enum Kind : uint8_t { stage, data_shard, memory, members } kind = stage;
  Group group = Group::pp;  ///< For `members`: the ranks of one such group share a colour.
  bool operator==(const Coloring&) const = default;
};

/// Those that say something about this picture, the most telling first. There is at least one.
std::vector<Coloring> colorings_of(const Picture& picture);

std::string label_of(const Coloring& coloring);

struct PeerGroup {
  Group group;
  std::optional<Rgb> color;  ///< Nothing: its members have one colour already.
};

/// In which a rank's peers are shown: the group that colours the mesh, or else every axis.
std::vector<PeerGroup> peer_groups(const Picture& picture, const Coloring& coloring);

struct Paint {
  std::vector<Rgb> ranks;
  std::string caption;
  /// The legend: its colours in order, and what the first and the last stand for.
  std::vector<Rgb> scale;
  std::string low;
  std::string high;
};

/// Of the ranks below `most_ranks`. `coloring` is one of `colorings_of`.
Paint paint_of(const Picture& picture, const Coloring& coloring, int64_t most_ranks);

}  // namespace meshwright::report
