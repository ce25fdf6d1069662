#include "store/hdf5.h"

#include <format>
#include <highfive/highfive.hpp>
#include <mutex>
#include <stdexcept>
#include <utility>

#include "store/bulk.h"

namespace circuitsweep {
namespace {

// Most builds of HDF5 are not thread-safe.
std::unique_lock<std::mutex> enter_library() {
  static std::mutex mutex;
  std::unique_lock lock(mutex);
  // The library's exit handler would crash on a file that could not be closed, as happens on a full disk.
  [[maybe_unused]] static const herr_t no_exit_handler = H5dont_atexit();
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // Errors arrive as exceptions, and need not be printed.
  return lock;
}

HighFive::File open(const std::filesystem::path& path, Hdf5File::Mode mode) {
  auto access = HighFive::FileAccessProps::Empty();
  H5Pset_file_locking(access.getId(), false, true);
  if (mode == Hdf5File::Mode::Read) return HighFive::File(path.string(), HighFive::File::ReadOnly, access);
  H5Pset_alignment(access.getId(), 16 * kBulkAlignment, kBulkAlignment);  // for large datasets only
  // Buffered values would be written when their dataset closes. If that fails, as it does on a full disk, the
  // library keeps a dangling dataset and crashes when it closes the file.
  H5Pset_sieve_buf_size(access.getId(), 0);
  access.add(HighFive::FileVersionBounds(H5F_LIBVER_V18, H5F_LIBVER_V110));
  return HighFive::File(path.string(), HighFive::File::Excl, access);
}

}  // namespace

struct Hdf5File::State {
  HighFive::File file;
};

Hdf5File::Hdf5File(const std::filesystem::path& path, Mode mode) {
  const auto lock = enter_library();
  state_ = std::make_unique<State>(open(path, mode));
}

Hdf5File::~Hdf5File() {
  const auto lock = enter_library();
  state_.reset();
}

void Hdf5File::flush() {
  const auto lock = enter_library();
  state_->file.flush();
}

template <class T>
void Hdf5File::create(const std::string& name, const Shape& shape) {
  const auto lock = enter_library();
  // The dataset gets its place in the file at once, and no fill values or timestamps are written.
  const auto properties = HighFive::DataSetCreateProps::Empty();
  H5Pset_obj_track_times(properties.getId(), false);
  H5Pset_alloc_time(properties.getId(), H5D_ALLOC_TIME_EARLY);
  H5Pset_fill_time(properties.getId(), H5D_FILL_TIME_NEVER);
  state_->file.createDataSet<T>(name, HighFive::DataSpace(shape), properties);
}

template <class T>
void Hdf5File::write_rows(const std::string& name, std::size_t first_row, std::span<const T> values) {
  if (values.empty()) return;
  const auto lock = enter_library();
  const HighFive::DataSet dataset = state_->file.getDataSet(name);
  Shape count = dataset.getDimensions();
  count.front() = values.size() / (dataset.getElementCount() / count.front());
  Shape offset(count.size());
  offset.front() = first_row;
  dataset.select(offset, count).write_raw(values.data());
}

void Hdf5File::write_texts(const std::string& name, const std::vector<std::string>& texts) {
  const auto lock = enter_library();
  state_->file.createDataSet(name, texts);
}

// The string has a fixed length, because strings of variable length lie in a heap that has no checksum.
void Hdf5File::set_attribute(const std::string& name, const std::string& text) {
  const auto lock = enter_library();
  const HighFive::FixedLengthStringType type(text.size() + 1, HighFive::StringPadding::NullTerminated,
                                             HighFive::CharacterSet::Utf8);
  state_->file.createAttribute(name, HighFive::DataSpace::Scalar(), type).write_raw(text.c_str(), type);
}

template <class T>
void Hdf5File::read(const std::string& name, std::span<T> values) const {
  const auto lock = enter_library();
  const HighFive::DataSet dataset = state_->file.getDataSet(name);
  if (dataset.getElementCount() != values.size()) {
    throw std::runtime_error(
        std::format("{} holds {} values, not {}", name, dataset.getElementCount(), values.size()));
  }
  if (!values.empty()) dataset.read_raw(values.data());
}

bool Hdf5File::contains(const std::string& name) const {
  const auto lock = enter_library();
  return state_->file.exist(name);
}

Hdf5File::Shape Hdf5File::shape(const std::string& name) const {
  const auto lock = enter_library();
  return state_->file.getDataSet(name).getDimensions();
}

template <class T>
std::vector<T> Hdf5File::read_row(const std::string& name, std::size_t row) const {
  const auto lock = enter_library();
  const HighFive::DataSet dataset = state_->file.getDataSet(name);
  Shape count = dataset.getDimensions();
  if (row >= count.at(0)) throw std::runtime_error(std::format("{} has no row {}", name, row));
  std::vector<T> values(dataset.getElementCount() / std::exchange(count.front(), 1));
  Shape offset(count.size());
  offset.front() = row;
  if (!values.empty()) dataset.select(offset, count).read_raw(values.data());
  return values;
}

std::string Hdf5File::read_text(const std::string& name, std::size_t row) const {
  const auto lock = enter_library();
  return state_->file.getDataSet(name).select(Shape{row}, Shape{1}).read<std::vector<std::string>>().at(0);
}

std::uint64_t Hdf5File::offset(const std::string& name) const {
  const auto lock = enter_library();
  return state_->file.getDataSet(name).getOffset();
}

std::string Hdf5File::attribute(const std::string& name) const {
  const auto lock = enter_library();
  return state_->file.getAttribute(name).read<std::string>();
}

std::string hdf5_version() { return std::format("{}.{}.{}", H5_VERS_MAJOR, H5_VERS_MINOR, H5_VERS_RELEASE); }

template void Hdf5File::create<float>(const std::string&, const Shape&);
template void Hdf5File::write_rows(const std::string&, std::size_t, std::span<const float>);
template void Hdf5File::read(const std::string&, std::span<float>) const;
template void Hdf5File::create<double>(const std::string&, const Shape&);
template void Hdf5File::write_rows(const std::string&, std::size_t, std::span<const double>);
template void Hdf5File::read(const std::string&, std::span<double>) const;
template void Hdf5File::create<std::int32_t>(const std::string&, const Shape&);
template void Hdf5File::write_rows(const std::string&, std::size_t, std::span<const std::int32_t>);
template void Hdf5File::read(const std::string&, std::span<std::int32_t>) const;
template void Hdf5File::create<std::int64_t>(const std::string&, const Shape&);
template void Hdf5File::write_rows(const std::string&, std::size_t, std::span<const std::int64_t>);
template void Hdf5File::read(const std::string&, std::span<std::int64_t>) const;
template std::vector<double> Hdf5File::read_row(const std::string&, std::size_t) const;
template std::vector<std::int64_t> Hdf5File::read_row(const std::string&, std::size_t) const;

}  // namespace circuitsweep
