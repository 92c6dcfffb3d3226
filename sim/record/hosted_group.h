#pragma once

#include <deque>
#include <map>
#include <utility>
#include <vector>

#include "sim/record/posted_op.h"

namespace meshwright {

/// The ops of one process group, matched as NCCL matches them.
///
/// On each member, collectives and batches of sends and receives share one stream, and the
/// unbatched sends and receives with a peer share another. An op runs when it heads its stream, or
/// is in the batch that does. The n-th send to a peer meets that peer's n-th receive from here,
/// whatever their tags.
class HostedGroup {
 public:
  explicit HostedGroup(std::vector<Rank> members);

  [[nodiscard]] const std::vector<Rank>& members() const { return members_; }

  /// `op` must live until it is done. Returns what has thereby ended: each collective's ops by
  /// place, or a send and its receive.
  std::vector<std::vector<PostedOp*>> post(PostedOp& op);

  /// Running ops that have met, and do not agree. Empty if there are none.
  [[nodiscard]] std::vector<const PostedOp*> mismatched() const;

  /// What heads the stream of `op`, which may be that op.
  [[nodiscard]] const PostedOp& running_before(const PostedOp& op) const;

  /// The members that have not reached their side of a running op.
  [[nodiscard]] std::vector<Rank> absent_from(const PostedOp& op) const;

 private:
  using Queue = std::deque<PostedOp*>;
  using Places = std::pair<int64_t, int64_t>;
  struct Route {
    Queue sends;
    Queue receives;
  };

  [[nodiscard]] Places stream_of(const PostedOp& op) const;
  [[nodiscard]] Places route_of(const PostedOp& op) const;
  [[nodiscard]] bool is_running(const PostedOp& op) const;
  [[nodiscard]] std::vector<PostedOp*> running_collectives() const;
  [[nodiscard]] std::vector<PostedOp*> running_pair(const Route& route) const;
  [[nodiscard]] bool all_agree(const std::vector<PostedOp*>& ops) const;
  [[nodiscard]] std::vector<PostedOp*> next_to_end() const;

  std::vector<Rank> members_;
  std::map<Rank, int64_t> places_;
  std::map<Places, Queue> streams_;  ///< By member and peer, which is -1 for the shared stream.
  std::map<Places, Route> routes_;   ///< By sender and receiver.
};

}  // namespace meshwright
