#include <stdexcept>

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "exec/rank/backends.h"

namespace meshwright {
namespace {

/// `choose_device` refuses CUDA before anything gets this far.
[[noreturn]] void refuse() { throw std::logic_error("this Meshwright was built without CUDA"); }

}  // namespace

c10::intrusive_ptr<c10d::Backend> connect_nccl(const Membership& /*membership*/) { refuse(); }

std::optional<int64_t> cuda_devices() { return std::nullopt; }

std::string cuda_device_name(c10::Device /*device*/) { refuse(); }

int64_t cuda_free_bytes() { refuse(); }

int cuda_capability(c10::Device /*device*/) { refuse(); }

std::function<void()> capture_graph(const std::function<void()>& /*work*/) { refuse(); }

}  // namespace meshwright
