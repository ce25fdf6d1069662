#include "model/safetensors.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <format>
#include <fstream>
#include <limits>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/descriptor.h"
#include "base/json.h"
#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr std::size_t kMaxRank = 8;
constexpr std::uint64_t kMaxCount = std::numeric_limits<std::int64_t>::max();

[[noreturn]] void fail(const fs::path& file, std::string_view cause) {
  throw InputError(std::format("{}: {}", file.string(), cause));
}

// Returns 0 for an unknown type. Integer types are known because checkpoints also hold masks and counters.
std::uint64_t element_bytes(std::string_view dtype) {
  static const std::map<std::string_view, std::uint64_t> kBytes{
      {"BOOL", 1}, {"U8", 1},   {"I8", 1},  {"F8_E4M3", 1}, {"F8_E5M2", 1},
      {"F16", 2},  {"BF16", 2}, {"I16", 2}, {"U16", 2},     {"F32", 4},
      {"I32", 4},  {"U32", 4},  {"F64", 8}, {"I64", 8},     {"U64", 8}};
  const auto found = kBytes.find(dtype);
  return found == kBytes.end() ? 0 : found->second;
}

bool has_counts(const Json& entry, std::string_view key, std::size_t fewest, std::size_t most) {
  if (!entry.contains(key)) return false;
  const Json& list = entry[key];
  return list.is_array() && list.size() >= fewest && list.size() <= most &&
         std::ranges::all_of(list, [](const Json& item) {
           return item.is_number_unsigned() && item.get<std::uint64_t>() <= kMaxCount;
         });
}

StoredTensor read_entry(const fs::path& file, const std::string& name, const Json& entry,
                        std::uint64_t data_start) {
  const auto refuse = [&](std::string_view cause) {
    fail(file, std::format("tensor {} {}", quote(name), cause));
  };
  if (!entry.contains("dtype") || !entry["dtype"].is_string() || !has_counts(entry, "shape", 0, kMaxRank) ||
      !has_counts(entry, "data_offsets", 2, 2)) {
    refuse(std::format("needs a dtype, a shape of up to {} whole numbers, and two data_offsets", kMaxRank));
  }
  const auto [begin, end] = entry["data_offsets"].get<std::pair<std::uint64_t, std::uint64_t>>();
  StoredTensor tensor{.file = file,
                      .dtype = entry["dtype"].get<std::string>(),
                      .shape = entry["shape"].get<std::vector<std::int64_t>>(),
                      .offset = data_start + begin};
  tensor.bytes = element_bytes(tensor.dtype);
  if (tensor.bytes == 0)
    refuse(std::format("has the dtype {}, which is not implemented", quote(tensor.dtype)));
  bool overflow = false;
  for (const std::int64_t size : tensor.shape)
    overflow |= __builtin_mul_overflow(tensor.bytes, size, &tensor.bytes);
  if (overflow || end < begin || end - begin != tensor.bytes)
    refuse(std::format("is {} {}, which does not match its data_offsets [{}, {}]", tensor.dtype, tensor.shape,
                       begin, end));
  return tensor;
}

void check_coverage(const fs::path& file, const StoredTensors& tensors, std::uint64_t data_start,
                    std::uint64_t file_bytes) {
  std::vector<std::tuple<std::uint64_t, std::uint64_t, std::string_view>> extents;
  for (const auto& [name, tensor] : tensors) extents.emplace_back(tensor.offset, tensor.bytes, name);
  std::ranges::sort(extents);
  std::uint64_t end = data_start;
  for (const auto& [offset, bytes, name] : extents) {
    if (offset != end)
      fail(file, std::format("tensor {} does not start where the one before it ends", quote(name)));
    end += bytes;
  }
  if (end != file_bytes) {
    fail(file, std::format("{}: it has {} bytes and its header describes {}",
                           file_bytes < end ? "truncated" : "too long", file_bytes, end));
  }
}

std::string read_header_text(const fs::path& file, std::uint64_t file_bytes) {
  std::ifstream stream(file, std::ios::binary);
  const auto next = [&](std::size_t count) {
    std::string bytes(count, '\0');
    if (!stream.read(bytes.data(), static_cast<std::streamsize>(count)))
      fail(file, std::generic_category().message(errno));
    return bytes;
  };
  std::uint64_t length = 0;
  if (file_bytes < sizeof length) fail(file, "truncated: it has no header");
  const std::string start = next(sizeof length);
  if (start == "version ") fail(file, "a Git LFS pointer, not the weights; run `git lfs pull`");
  std::memcpy(&length, start.data(), sizeof length);
  if (length > kMaxHeaderBytes)
    fail(file,
         std::format("not a safetensors file, or its header is past the limit of {} bytes", kMaxHeaderBytes));
  if (length > file_bytes - sizeof length) fail(file, "truncated within its header");
  return next(length);
}

}  // namespace

StoredTensors read_safetensors_header(const fs::path& file) {
  std::error_code error;
  const std::uint64_t file_bytes = fs::file_size(file, error);
  if (error) fail(file, error.message());
  const std::string text = read_header_text(file, file_bytes);
  const Json header = parse_json(text, file.string());
  if (!header.is_object()) fail(file, "its header is not a JSON object");

  const std::uint64_t data_start = sizeof(std::uint64_t) + text.size();
  StoredTensors tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") tensors.emplace(name, read_entry(file, name, entry, data_start));
  }
  check_coverage(file, tensors, data_start, file_bytes);
  return tensors;
}

std::set<std::string> read_shard_names(const fs::path& index) {
  const Json json = read_json(index, kMaxHeaderBytes);
  if (!json.contains("weight_map") || !json["weight_map"].is_object() || json["weight_map"].empty())
    fail(index, "weight_map must map tensor names to file names");
  std::set<std::string> names;
  for (const Json& entry : json["weight_map"]) {
    const std::string name = entry.is_string() ? entry.get<std::string>() : entry.dump();
    if (!name.ends_with(".safetensors") ||
        std::ranges::any_of(name, [](unsigned char c) { return c == '/' || c < ' '; }))
      fail(index,
           std::format("weight_map: {} is not the name of a .safetensors file in this folder", quote(name)));
    names.insert(name);
  }
  return names;
}

std::shared_ptr<std::byte> map_tensor(const StoredTensor& tensor) {
  const std::string failure = "cannot map " + tensor.file.string();
  const Descriptor file(tensor.file, O_RDONLY);
  if (file.get() < 0) throw std::system_error(errno, std::generic_category(), failure);
  // Touching a page past the end of a file would kill the process.
  if (std::cmp_less(::lseek(file.get(), 0, SEEK_END), tensor.offset + tensor.bytes))
    fail(tensor.file, "truncated since it was opened");

  const std::uint64_t lead = tensor.offset % static_cast<std::uint64_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t length = lead + tensor.bytes;
  void* pages = ::mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE, file.get(),
                       static_cast<off_t>(tensor.offset - lead));
  if (pages == MAP_FAILED) throw std::system_error(errno, std::generic_category(), failure);
  return {static_cast<std::byte*>(pages) + lead, [pages, length](std::byte*) { ::munmap(pages, length); }};
}

}  // namespace circuitsweep
