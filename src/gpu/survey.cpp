// Loads the CUDA library that suits this machine.

#include <dlfcn.h>

#include <format>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "gpu/runtime.h"

namespace circuitsweep {
namespace {

struct Loaded {
  bool installed = false;
  gpu::Runtime* runtime = nullptr;
  gpu::Survey survey;
};

// A library that is not installed is no problem unless the user named it.
Loaded load(const std::string& file, bool named) {
  void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "circuitsweep_gpu_runtime") : nullptr;
  if (entry != nullptr) {
    gpu::Runtime* runtime = reinterpret_cast<decltype(&circuitsweep_gpu_runtime)>(entry)();
    return {.installed = true, .runtime = runtime, .survey = runtime->survey()};
  }
  const std::string cause = dlerror();
  if (!named && cause.starts_with(file)) return {};
  return {.installed = true,
          .survey = {.problems = {std::format("{} does not load ({}); build it again", file, cause)}}};
}

// Only one library is loaded, since two would share one NCCL. CUDA 12 runs wherever CUDA 13 does.
Loaded choose_library() {
  if (const std::string named = environment_variable("CIRCUITSWEEP_CUDA_LIBRARY"); !named.empty())
    return load(named, /*named=*/true);
  const std::string choice = environment_variable("CIRCUITSWEEP_CUDA");
  for (const char* version : {"12", "13"}) {
    if (!choice.empty() && choice != "1" && choice != version) continue;
    Loaded found = load(std::format("libcircuitsweep_cuda{}.so", version), /*named=*/false);
    if (found.installed) return found;
  }
  return {};
}

const Loaded& loaded() {
  static const Loaded kLoaded = choose_library();
  return kLoaded;
}

}  // namespace

const gpu::Survey& gpu::survey() { return loaded().survey; }

gpu::Runtime& gpu::runtime() {
  if (!survey().gpus.empty()) return *loaded().runtime;
  if (!survey().problems.empty()) throw InputError(survey().problems.front());
  throw InputError(loaded().installed ? "no GPU is visible to CUDA"
                                      : "circuitsweep's CUDA library is not installed (see docs/gpu.md)");
}

bool built_with_cuda() { return loaded().installed; }

std::vector<Gpu> visible_gpus() { return gpu::survey().gpus; }

}  // namespace circuitsweep
