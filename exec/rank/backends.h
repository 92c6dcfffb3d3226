#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <c10/core/Device.h>
#include <c10/util/intrusive_ptr.h>

#include "planner/base/diagnostic.h"

namespace c10d {
class Backend;
class Store;
}  // namespace c10d

// The few calls that name Gloo or CUDA. A build without CUDA links no_cuda.cpp in place of
// cuda.cpp.
namespace meshwright {

/// One rank's place in a communicator that is about to be made.
struct Membership {
  const c10::intrusive_ptr<c10d::Store>& store;  ///< With keys that no other communicator has.
  std::string name;
  std::vector<Rank> ranks;
  int index;
  std::chrono::milliseconds timeout;
};

/// Blocks until all members have called it. It talks on the interface in GLOO_SOCKET_IFNAME, or
/// else on the one that this host's name resolves to.
c10::intrusive_ptr<c10d::Backend> connect_gloo(const Membership& membership);

/// Returns at once. It is the first op that blocks until all members have started it.
c10::intrusive_ptr<c10d::Backend> connect_nccl(const Membership& membership);

/// The number of GPUs that this process sees; nothing in a build without CUDA.
std::optional<int64_t> cuda_devices();

std::string cuda_device_name(c10::Device device);
int cuda_capability(c10::Device device);

/// Of the current device.
int64_t cuda_free_bytes();

/// Captures `work` as a CUDA graph. The result launches it on the current stream.
std::function<void()> capture_graph(const std::function<void()>& work);

}  // namespace meshwright
