#pragma once

#include <memory>

#include <torch/csrc/distributed/c10d/Store.hpp>

#include "exec/store.h"

namespace meshwright {

/// c10d's store, as the backends need it and as a `Store`.
class C10dStore : public Store {
 public:
  /// A client waits for its server until the timeout. All keys get `prefix`.
  explicit C10dStore(const StoreAddress& address, const std::string& prefix = "");

  void set(const std::string& key, const std::string& value) override;
  bool check(const std::string& key) override;
  std::string get(const std::string& key) override;
  int64_t add(const std::string& key, int64_t amount) override;
  [[nodiscard]] uint16_t port() const override { return port_; }

  [[nodiscard]] const c10::intrusive_ptr<c10d::Store>& store() const { return store_; }

 private:
  c10::intrusive_ptr<c10d::Store> store_;
  uint16_t port_;
};

}  // namespace meshwright
