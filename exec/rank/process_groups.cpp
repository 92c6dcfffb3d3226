#include "exec/rank/process_groups.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <string_view>
#include <utility>

#include <fmt/format.h>
#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

namespace meshwright {
namespace {

/// NCCL allocates when it first needs a buffer, which may be in the middle of a step. Only the last
/// line of the error tells that from other failures, in the words of CUDA or of NCCL's alloc.h.
bool lacks_memory(std::string_view error) {
  return error.find("out of memory") != std::string_view::npos ||
         error.find("Failed to CUDA") != std::string_view::npos;
}

/// Backends throw types that their headers do not ship, so failures are told by where they occur.
template <class Action>
auto communicating(Action action) {
  try {
    return action();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const c10::OutOfMemoryError&) {
    throw;
  } catch (const c10::AcceleratorError&) {
    throw;  // A kernel's fault shows in whichever call comes next, and is this rank's own.
  } catch (const c10::Error& error) {
    TORCH_CHECK_WITH(OutOfMemoryError, !lacks_memory(error.msg()),
                     "NCCL could not allocate its buffers");
    throw LostPeer(error.what_without_backtrace());
  } catch (const std::exception& error) {
    throw LostPeer(error.what());
  }
}

/// An op that c10d has started, and how to make its result of the buffer that it fills.
struct Pending : Work {
  c10::intrusive_ptr<c10d::Work> work;
  c10::intrusive_ptr<c10d::Work> sending;  ///< The other half of a shift, if it is apart.
  Tensor sent;
  Tensor received;
  std::function<Tensor(const Tensor&)> unpack;

  [[nodiscard]] bool can_wait() const override { return true; }

  Tensor wait() override {
    communicating([&] { return work->wait() && (!sending || sending->wait()); });
    return unpack ? unpack(received) : received;
  }
};

/// Sends piece i of `pieces`, along dimension 0, to member i.
void exchange(c10d::Backend& backend, const Tensor& pieces, Pending& pending) {
  pending.sent = pieces.contiguous();
  pending.received = at::empty_like(pending.sent);
  std::vector<int64_t> even;
  pending.work = backend.alltoall_base(pending.received, pending.sent, even, even);
}

void start_all_to_all(c10d::Backend& backend, const Message& message, Pending& pending) {
  const auto& over = message.op.get<Collective>();
  const int64_t split = over.split_dim;
  const int64_t join = over.join_dim;
  exchange(backend, message.source[0].unflatten(split, {over.members, -1}).movedim(split, 0),
           pending);
  pending.unpack = [join](const Tensor& pieces) {
    return pieces.movedim(0, join).flatten(join, join + 1).unsqueeze(0).contiguous();
  };
}

void start_exchange_rows(c10d::Backend& backend, const Message& message, Pending& pending) {
  const auto listed = [](const Tensor& counts) {
    return std::vector(counts.const_data_ptr<int64_t>(),
                       counts.const_data_ptr<int64_t>() + counts.numel());
  };
  std::vector<int64_t> sent = listed(message.rows_sent);
  std::vector<int64_t> received = listed(message.rows_received);
  pending.received = at::empty(message.result_sizes, message.result_options);
  const int64_t rows = std::reduce(received.begin(), received.end());
  if (rows == 0) pending.received.zero_();  // The one row of padding.
  Tensor filled = pending.received[0].narrow(0, 0, rows);
  pending.sent = message.source[0].narrow(0, 0, std::reduce(sent.begin(), sent.end())).contiguous();
  pending.work = backend.alltoall_base(filled, pending.sent, received, sent);
}

/// NCCL must have the two as one group, or every member would wait in its send for the next to get
/// past its own. Gloo's run side by side.
void start_shift(c10d::Backend& backend, const Message& message, Pending& pending) {
  const int members = backend.getSize();
  Tensors sent{pending.sent = message.source.contiguous()};
  Tensors received{pending.received = at::empty(message.result_sizes, message.result_options)};
  const bool coalesces = pending.sent.is_cuda();
  if (coalesces) backend.startCoalescing();
  pending.work = backend.recv(received, (backend.getRank() + members - 1) % members, /*tag=*/0);
  pending.sending = backend.send(sent, (backend.getRank() + 1) % members, /*tag=*/0);
  if (!coalesces) return;
  pending.work = backend.endCoalescing();
  pending.sending = nullptr;
}

void start_all_reduce(c10d::Backend& backend, const Message& message, Pending& pending) {
  const bool in_place = !message.op.updates.empty();
  pending.received =
      in_place ? message.source.contiguous() : message.source.clone(at::MemoryFormat::Contiguous);
  Tensors buffers{pending.received};
  pending.work = backend.allreduce(buffers);
}

/// Gloo's own reduce-scatter is an all-reduce of a copy, which sends twice as much as this.
void start_exchange_and_sum(c10d::Backend& backend, const Message& message, Pending& pending) {
  exchange(backend, message.source[0].unflatten(0, {backend.getSize(), -1}), pending);
  pending.unpack = [](const Tensor& pieces) { return pieces.sum(0, /*keepdim=*/true); };
}

// Gloo reads a strided view as if it were dense, and takes only flat buffers for a gather.
void start_gather_or_scatter(c10d::Backend& backend, const Message& message, Pending& pending) {
  pending.sent = message.source.contiguous().view(-1);
  pending.received = at::empty(message.result_sizes, message.result_options);
  Tensor flat = pending.received.view(-1);
  pending.work = message.op.kind == OpKind::all_gather
                     ? backend._allgather_base(flat, pending.sent)
                     : backend._reduce_scatter_base(flat, pending.sent);
}

void start_transfer(c10d::Backend& backend, const Message& message, Pending& pending) {
  const int peer = 1 - backend.getRank();
  if (message.op.kind == OpKind::send) {
    Tensors buffers{pending.sent = message.source.contiguous()};
    pending.work = backend.send(buffers, peer, /*tag=*/0);
  } else {
    Tensors buffers{pending.received = at::empty(message.result_sizes, message.result_options)};
    pending.work = backend.recv(buffers, peer, /*tag=*/0);
  }
}

auto starter_for(OpKind kind, c10::Device device) {
  if (is_transfer(kind)) return start_transfer;
  if (kind == OpKind::all_reduce) return start_all_reduce;
  if (kind == OpKind::all_to_all) return start_all_to_all;
  if (kind == OpKind::exchange_rows) return start_exchange_rows;
  if (kind == OpKind::shift) return start_shift;
  if (kind == OpKind::reduce_scatter && device.is_cpu()) return start_exchange_and_sum;
  return start_gather_or_scatter;
}

}  // namespace

ProcessGroups::ProcessGroups(const c10::intrusive_ptr<c10d::Store>& store, Mesh mesh, Rank rank,
                             std::chrono::milliseconds timeout)
    : store_(store), mesh_(std::move(mesh)), rank_(rank), timeout_(timeout) {}

ProcessGroups::~ProcessGroups() = default;

c10d::Backend& ProcessGroups::backend(const CommunicatorId& id, c10::Device device) {
  c10::intrusive_ptr<c10d::Backend>& backend = backends_[id];
  if (backend) return *backend;
  const std::vector<Rank> ranks = members_of(id, mesh_, rank_);
  const std::string name =
      fmt::format("{}/{}-{}", id.is_pair ? name_of(id.channel) : name_of(id.group), ranks.front(),
                  ranks.back());
  const c10::intrusive_ptr<c10d::Store> store =
      c10::make_intrusive<c10d::PrefixStore>(name, store_);
  const auto index = static_cast<int>(std::ranges::find(ranks, rank_) - ranks.begin());
  const Membership membership{store, name, ranks, index, timeout_};
  backend = device.is_cuda() ? connect_nccl(membership) : connect_gloo(membership);
  if (device.is_cuda()) {
    const std::scoped_lock lock(mutex_);
    watched_.emplace_back(name, backend.get());
  }
  return *backend;
}

void ProcessGroups::throw_if_failed() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, backend] : watched_) {
    if (backend->getError() == c10d::ErrorType::SUCCESS) continue;
    throw LostPeer(fmt::format("NCCL reports an error in the communicator {}", name));
  }
}

std::unique_ptr<Work> ProcessGroups::start(const Message& message) {
  const c10::Device device = message.result_options.device();
  return communicating([&] {
    auto pending = std::make_unique<Pending>();
    starter_for(message.op.kind, device)(backend(message.id, device), message, *pending);
    return pending;
  });
}

}  // namespace meshwright
