#include "exec/rank/solo.h"

#include <algorithm>

namespace meshwright {
namespace {

Tensor stand_in(const Message& message) {
  if (message.op.kind == OpKind::send) return {};
  if (!message.op.updates.empty()) return message.source;
  Tensor result = at::empty(message.result_sizes, message.result_options);
  if (message.op.kind == OpKind::receive) return result.normal_();
  // The rank's own values, cut short or repeated.
  const int64_t length = std::min(result.numel(), message.source.numel());
  const int64_t whole = result.numel() / length * length;
  const Tensor own = message.source.flatten();
  result.view(-1).slice(0, 0, whole).view({-1, length}).copy_(own.slice(0, 0, length));
  result.view(-1).slice(0, whole).copy_(own.slice(0, 0, result.numel() - whole));
  return result;
}

}  // namespace

std::unique_ptr<Work> SoloCommunicator::start(const Message& message) {
  return std::make_unique<Delivered>(stand_in(message));
}

}  // namespace meshwright
