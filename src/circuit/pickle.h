#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <string_view>
#include <vector>

namespace circuitsweep {

inline constexpr std::size_t kMaxPickleOpcodes = 1'000'000;

// The plain data in a pickle that torch.save wrote. Nothing in the pickle is imported or called, and it may
// name only tensors, their storages and OrderedDict. Bad data throws InputError.
class Pickle {
 public:
  enum class Kind { None, Number, Text, List, Dict, Name, Storage, Tensor };
  // Values are shared and may contain themselves, so a caller must walk them only to a bounded depth.
  struct Value {
    Kind kind = Kind::None;
    double number = 0;                // A bool is 0 or 1.
    std::string_view text;            // Set for a Text or a Name. For a Storage, it is the key.
    std::vector<const Value*> items;  // In a Dict, keys and values alternate.

    const Value* find(std::string_view key) const;  // Null unless this is a Dict with that key.
  };

  explicit Pickle(std::string_view bytes);  // `bytes` must outlive this object.
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Value& root() const { return *root_; }

 private:
  std::deque<Value> values_;
  const Value* root_ = nullptr;
};

// The bytes of the storage with this key.
using StorageReader = std::function<std::string_view(std::string_view key)>;

// Throws InputError, which quotes `name`, unless the value is a tensor.
std::vector<std::size_t> tensor_shape(const Pickle::Value& tensor, std::string_view name);

// A tensor's elements in row-major order. Throws InputError, which quotes `name`, unless it has this shape.
std::vector<double> tensor_values(const Pickle::Value& tensor, std::string_view name,
                                  const std::vector<std::size_t>& shape, const StorageReader& storage);

}  // namespace circuitsweep
