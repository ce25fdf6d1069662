// Loads the CUDA library that suits this machine.

#include <dlfcn.h>

#include <cstdlib>
#include <format>
#include <optional>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "gpu/runtime.h"

namespace circuitsweep {
namespace {

struct Loaded {
  gpu::Runtime* runtime = nullptr;
  gpu::Survey survey;
};

// A library that is not installed is no problem unless the user named it.
std::optional<Loaded> load(const std::string& file, bool named) {
  const auto refused = [&](std::string_view cause) {
    return Loaded{
        .survey = {
            .problems = {std::format(
                "{} does not load ({}); build it again, by running ./circuitsweep with CIRCUITSWEEP_CUDA=1",
                file, cause)}}};
  };
  // Job scripts often export these, and with them cuBLAS may round float32 products unasked.
  unsetenv("NVIDIA_TF32_OVERRIDE");
  unsetenv("CUBLAS_EMULATE_SINGLE_PRECISION");
  void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "circuitsweep_gpu_runtime") : nullptr;
  if (entry == nullptr) {
    const std::string cause = dlerror();
    return !named && cause.starts_with(file) ? std::nullopt : std::optional(refused(cause));
  }
  gpu::Runtime* runtime =
      reinterpret_cast<decltype(&circuitsweep_gpu_runtime)>(entry)(CIRCUITSWEEP_GPU_INTERFACE);
  if (runtime == nullptr) return refused("it is from other sources than this program");
  return Loaded{.runtime = runtime, .survey = runtime->survey()};
}

// Only one library is loaded, since two would share one NCCL. CUDA 12 runs wherever CUDA 13 does.
Loaded choose_library() {
  if (const std::string named = environment_variable("CIRCUITSWEEP_CUDA_LIBRARY"); !named.empty())
    return load(named, /*named=*/true).value();
  const std::string choice = environment_variable("CIRCUITSWEEP_CUDA");
  for (const char* version : {"12", "13"}) {
    if (!choice.empty() && choice != "1" && choice != version) continue;
    if (auto found = load(std::format("libcircuitsweep_cuda{}.so", version), /*named=*/false)) return *found;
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
  throw InputError(built_with_cuda() ? "no GPU is visible to CUDA"
                                     : "circuitsweep's CUDA library is not installed (see docs/gpu.md)");
}

bool built_with_cuda() { return loaded().runtime != nullptr; }

std::vector<Gpu> visible_gpus() { return gpu::survey().gpus; }

}  // namespace circuitsweep
