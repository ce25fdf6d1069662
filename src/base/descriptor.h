#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

namespace circuitsweep {

// Owns a file descriptor. If opening failed, get() is negative and errno says why.
class Descriptor {
 public:
  Descriptor(const std::filesystem::path& path, int flags)
      : number_(::open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  int get() const { return number_; }

 private:
  int number_;
};

}  // namespace circuitsweep
