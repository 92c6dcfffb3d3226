#include "exec/rank/early_receives.h"

#include <utility>

namespace meshwright {

std::unique_ptr<Work> EarlyReceives::start(const Message& message) {
  if (message.op.kind != OpKind::receive) return inner_.start(message);
  Sender& sender = senders_[message.id];
  if (sender.next == sender.receives.size()) sender.receives.push_back(message);
  std::unique_ptr<Work> work = sender.posted ? std::move(sender.posted) : inner_.start(message);
  ++sender.next;
  sender.posted = posts_ahead_ && sender.next < sender.receives.size()
                      ? inner_.start(sender.receives[sender.next])
                      : nullptr;
  return work;
}

void EarlyReceives::end_step(bool posts_ahead) {
  posts_ahead_ = posts_ahead;
  for (auto& entry : senders_) entry.second.next = 0;
}

}  // namespace meshwright
