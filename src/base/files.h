#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace circuitsweep {

// The bytes of a user's file. Throws InputError where it cannot be read or is longer than `limit`.
std::string read_file(const std::filesystem::path& path, std::size_t limit);

// Has `write` make a temporary file beside `path`, then syncs it and renames it into place, so that a kill
// at any moment leaves the old file or the new one. Temporary names end in kTemporarySuffix.
inline constexpr std::string_view kTemporarySuffix = ".partial";
void publish_file(const std::filesystem::path& path,
                  const std::function<void(const std::filesystem::path& temporary)>& write);
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace circuitsweep
