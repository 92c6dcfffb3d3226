#include "exec/engine.h"
#include "exec/rank/backends.h"
#include "exec/rank/c10d_store.h"
#include "sim/local/runtime/simulate.h"

namespace meshwright {
namespace {

std::unique_ptr<Store> open_store(const StoreAddress& address) {
  return std::make_unique<C10dStore>(address);
}

}  // namespace

extern "C" const Engine meshwright_engine{simulate, open_store, cuda_devices};

}  // namespace meshwright
