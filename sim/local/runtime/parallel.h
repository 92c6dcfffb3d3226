#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <future>
#include <vector>

#include <ATen/Parallel.h>

namespace meshwright {

/// Calls `work` with each index below `count`, on up to `threads` threads, this one among them.
inline void for_each_index(size_t count, size_t threads, const std::function<void(size_t)>& work) {
  std::atomic<size_t> next = 0;
  const auto take_all = [&] {
    for (size_t index = next++; index < count; index = next++) work(index);
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min(count, threads); ++i) {
    helpers.push_back(std::async(std::launch::async, [&] {
      at::init_num_threads();
      take_all();
    }));
  }
  take_all();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace meshwright
