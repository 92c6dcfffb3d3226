#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

#include "planner/base/diagnostic.h"

namespace meshwright {

/// One rank's call of a collective, a send or a receive. collectives.py says what the counts are.
struct PostedOp {
  Rank rank = 0;
  int64_t number = 0;  ///< Among the rank's own.
  std::string kind;
  std::string type;
  std::string wire;   ///< The type of the payload, which for a reduction may be wider.
  int64_t width = 0;  ///< Of that type, in bytes.
  std::vector<int64_t> counts;
  std::vector<int64_t> expected;
  int64_t peer = -1;  ///< The root, or the other end, by its place in the group.
  std::string reduction;
  int64_t tag = 0;
  int64_t batch = -1;
  CallSite site;
  bool is_direct = false;  ///< The user's code made the call, and so must wait for it.
  std::string payload;

  bool is_done = false;
  std::string_view result;
  std::shared_ptr<const std::string> result_storage;

  [[nodiscard]] bool is_send_or_receive() const { return kind == "send" || kind == "recv"; }
};

/// `site` is `[file, line]`.
CallSite call_site(const nlohmann::json& site, Rank rank);

/// Adds the ranks to the entry for that line. A site with no file is left out.
void add_site(std::vector<CallSite>& sites, const CallSite& site);

PostedOp posted_op(Rank rank, const nlohmann::json& head, std::string payload);

/// As in "all_reduce (sum) of 4 float32".
std::string describe(const PostedOp& op, std::span<const Rank> members);

/// Whether two members, at these places in their group, are in one collective, or in a send and
/// its receive.
bool agree(const PostedOp& a, size_t place_of_a, const PostedOp& b, size_t place_of_b);

/// Gives each its result. `ops` agree, and are by place, or are a send and its receive.
void exchange(std::span<PostedOp* const> ops);

}  // namespace meshwright
