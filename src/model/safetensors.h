#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace circuitsweep {

inline constexpr std::string_view kWeightsFile = "model.safetensors";
inline constexpr std::string_view kWeightsIndex = "model.safetensors.index.json";
inline constexpr std::size_t kMaxHeaderBytes = 16 << 20;  // of a file's header, and of the index

struct StoredTensor {
  std::filesystem::path file;
  std::string dtype;  // as the format spells it: F32, BF16, ...
  std::vector<std::int64_t> shape;
  std::uint64_t offset = 0;  // from the start of the file
  std::uint64_t bytes = 0;
};
using StoredTensors = std::map<std::string, StoredTensor>;

// Reads the header, and checks that its tensors exactly fill the rest of the file.
StoredTensors read_safetensors_header(const std::filesystem::path& file);

// The files that an index lists. Each is a plain name, without folders.
std::set<std::string> read_shard_names(const std::filesystem::path& index);

// A private mapping of the tensor's bytes alone, which ends with the last copy of the pointer.
std::shared_ptr<std::byte> map_tensor(const StoredTensor& tensor);

}  // namespace circuitsweep
