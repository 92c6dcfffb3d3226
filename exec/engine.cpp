#include "exec/engine.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include "planner/base/files.h"

namespace meshwright {
namespace {

const Engine* load_engine() {
  const void* table = load_module("meshwright_engine");
  if (table == nullptr) {
    throw Failure(Diagnostic{
        .rule = "input.no_libtorch",
        .message = fmt::format("this needs LibTorch, which could not be loaded: {}", dlerror()),
        .help = "install the conda package, or build with MESHWRIGHT_TORCH on (docs/install.md); "
                "the static checks work without it"});
  }
  return static_cast<const Engine*>(table);
}

}  // namespace

const void* load_module(const std::string& name) {
  void* module = dlopen((library_folder() / fmt::format("lib{}.so", name)).c_str(), RTLD_LAZY);
  return module == nullptr ? nullptr : dlsym(module, name.c_str());
}

bool has_engine() { return std::filesystem::exists(library_folder() / "libmeshwright_engine.so"); }

const Engine& engine() {
  static const Engine* const loaded = load_engine();
  return *loaded;
}

std::filesystem::path rank_program() { return library_folder() / "meshwright-rank"; }

}  // namespace meshwright
