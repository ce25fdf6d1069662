#include "base/hash.h"

#include <xxhash.h>

#include <format>
#include <fstream>
#include <new>

#include "circuitsweep/error.h"

namespace circuitsweep {

void Hasher::Free::operator()(XXH3_state_s* state) const { XXH3_freeState(state); }

Hasher::Hasher() : state_(XXH3_createState()) {
  if (!state_) throw std::bad_alloc();
  XXH3_128bits_reset(state_.get());
}

Hasher& Hasher::add_bytes(std::span<const std::byte> bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
  return *this;
}

Hasher& Hasher::add_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::vector<char> chunk(std::size_t{1} << 18);
  std::size_t size = 0;
  while (file) {
    file.read(chunk.data(), std::ssize(chunk));
    add_bytes(std::as_bytes(std::span(chunk).first(file.gcount())));
    size += file.gcount();
  }
  if (!file.eof()) throw InputError(std::format("{}: cannot be read", path.string()));
  return add(size);
}

std::string Hasher::hex() const {
  const XXH128_hash_t digest = XXH3_128bits_digest(state_.get());
  return std::format("{:016x}{:016x}", digest.high64, digest.low64);
}

std::uint64_t Hasher::seed() const { return XXH3_128bits_digest(state_.get()).low64; }

}  // namespace circuitsweep
