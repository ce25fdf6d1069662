#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <string_view>
#include <vector>

namespace circuitsweep {

inline constexpr std::size_t kMaxPickleSteps = 1'000'000;

// The plain data in a pickle that torch.save wrote. Nothing in it is imported or called: a name other than
// those of a tensor, its storage and OrderedDict is refused. All members throw InputError.
class Pickle {
 public:
  enum class Kind { None, Number, Text, List, Dict, Name, Storage, Tensor };
  // Values are shared, and may contain themselves: walk them only to a fixed depth.
  struct Value {
    Kind kind = Kind::None;
    double number = 0;                // also of a flag
    std::string_view text;            // also of a name
    std::vector<const Value*> items;  // a dict's keys and values take turns

    const Value* find(std::string_view key) const;  // null where this is no dict with that key
  };

  explicit Pickle(std::string_view bytes);  // which must outlive this
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const Value& root() const { return *root_; }

 private:
  std::deque<Value> values_;
  const Value* root_ = nullptr;
};

// The bytes of the storage with this key.
using StorageReader = std::function<std::string_view(std::string_view key)>;

// A tensor's elements, row-major. It must have this shape; `name` is for messages.
std::vector<double> tensor_values(const Pickle::Value& tensor, std::string_view name,
                                  const std::vector<std::size_t>& shape, const StorageReader& storage);

}  // namespace circuitsweep
