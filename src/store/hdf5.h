#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace circuitsweep {

// The parts of HDF5 that the cache and results.h5 need. Files are in the 1.8 format, whose metadata is
// checksummed. They are never locked, because a file has either one writer or only readers. Any thread may
// use this class. T is float, double, std::int32_t or std::int64_t. Failures throw std::runtime_error.
class Hdf5File {
 public:
  enum class Mode { Create, Read };
  using Shape = std::vector<std::size_t>;

  Hdf5File(const std::filesystem::path& path, Mode mode);
  ~Hdf5File();

  void flush();  // A writer calls this last, because the destructor cannot report a failure.

  // A name may hold groups, as in "scores/0", which are made as needed.
  template <class T>
  void create(const std::string& name, const Shape& shape);
  template <class T>
  void write_rows(const std::string& name, std::size_t first_row, std::span<const T> values);
  template <class T>
  void write(const std::string& name, const Shape& shape, std::span<const T> values) {
    create<T>(name, shape);
    write_rows(name, 0, values);
  }
  void write_texts(const std::string& name, const std::vector<std::string>& texts);
  void set_attribute(const std::string& name, const std::string& text);  // Of the root group.

  template <class T>
  void read(const std::string& name, std::span<T> values) const;  // the whole dataset
  bool contains(const std::string& name) const;
  Shape shape(const std::string& name) const;
  template <class T>
  std::vector<T> read_row(const std::string& name, std::size_t row) const;  // T is double or std::int64_t
  std::string read_text(const std::string& name, std::size_t row) const;
  // The offset in the file of a dataset's contiguous values, for moving them without the library.
  std::uint64_t offset(const std::string& name) const;
  std::string attribute(const std::string& name) const;  // Of the root group.

 private:
  struct State;
  std::unique_ptr<State> state_;
};

std::string hdf5_version();

}  // namespace circuitsweep
