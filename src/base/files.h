#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>

namespace circuitsweep {

// Reads a user's file. Throws InputError if it cannot be read or is longer than `limit` bytes.
std::string read_file(const std::filesystem::path& path, std::size_t limit);

// A name beside `path` that no other writer will choose: `path`, 16 random digits and kTemporarySuffix.
inline constexpr std::string_view kTemporarySuffix = ".partial";
std::filesystem::path temporary_name(const std::filesystem::path& path);

// Each of these writes a temporary file, syncs it and renames it to `path`, so that a kill at any moment
// leaves either the old file or the new file. A failure to write throws std::system_error.
void publish_file(const std::filesystem::path& path,
                  const std::function<void(const std::filesystem::path& temporary)>& write);
void publish_stream(const std::filesystem::path& path, const std::function<void(std::ostream&)>& write);
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace circuitsweep
