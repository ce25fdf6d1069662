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
inline constexpr std::size_t kMaxHeaderBytes = 16 << 20;  // Limits a file's header, and the index.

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

// The names of the files that an index lists. A name with a folder in it is refused.
std::set<std::string> read_shard_names(const std::filesystem::path& index);

// Maps the tensor's bytes privately. They are unmapped with the last copy of the pointer.
std::shared_ptr<std::byte> map_tensor(const StoredTensor& tensor);

}  // namespace circuitsweep
