#include "circuit/pickle.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <format>
#include <map>
#include <ranges>
#include <utility>

#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

using Kind = Pickle::Kind;
using Value = Pickle::Value;

static_assert(std::endian::native == std::endian::little);

template <class T>
double load(const char* bytes) {
  T value{};
  std::memcpy(&value, bytes, sizeof value);
  return static_cast<double>(value);
}

struct StorageType {
  std::string_view name;
  std::size_t bytes;
  double (*load)(const char*);
};
constexpr std::array<StorageType, 8> kStorageTypes{{{"FloatStorage", 4, load<float>},
                                                    {"DoubleStorage", 8, load<double>},
                                                    {"BFloat16Storage", 2, load<__bf16>},
                                                    {"HalfStorage", 2, load<_Float16>},
                                                    {"BoolStorage", 1, load<std::uint8_t>},
                                                    {"ByteStorage", 1, load<std::uint8_t>},
                                                    {"IntStorage", 4, load<std::int32_t>},
                                                    {"LongStorage", 8, load<std::int64_t>}}};

const StorageType* storage_type(std::string_view name) {
  const auto* found = std::ranges::find(kStorageTypes, name, &StorageType::name);
  return found == kStorageTypes.end() ? nullptr : found;
}

void require(bool holds) {
  if (!holds) throw InputError("the pickle in it is damaged");
}

// Pickle's stack machine, for the opcodes with which protocols 2 to 5 write plain data. Python's pickletools
// module describes them. Each of push_scalar, collect and refer returns whether it knew the opcode.
class Machine {
 public:
  Machine(std::string_view bytes, std::deque<Value>& values) : rest_(bytes), values_(values) {}

  const Value* run() {
    for (std::size_t opcodes = 0; opcodes < kMaxPickleOpcodes; ++opcodes) {
      const auto opcode = static_cast<unsigned char>(take(1)[0]);
      if (opcode == '.') return pop();
      if (!push_scalar(opcode) && !collect(opcode) && !refer(opcode)) {
        throw InputError(
            std::format("holds more than plain data and tensors: pickle opcode {:#04x}", opcode));
      }
    }
    throw InputError(std::format("its pickle is longer than the limit of {} opcodes", kMaxPickleOpcodes));
  }

 private:
  // clang-format off
  bool push_scalar(unsigned char opcode) {
    switch (opcode) {
      case 'N': push({}); break;
      case 0x88: push({Kind::Number, 1}); break;  // NEWTRUE
      case 0x89: push({Kind::Number, 0}); break;  // NEWFALSE
      case 'K': push({Kind::Number, number<std::uint8_t>()}); break;
      case 'M': push({Kind::Number, number<std::uint16_t>()}); break;
      case 'J': push({Kind::Number, number<std::int32_t>()}); break;
      case 0x8a: push({Kind::Number, long_integer()}); break;
      case 'G': push({Kind::Number, big_endian_double()}); break;
      case 0x8c: push({Kind::Text, 0, take(count<std::uint8_t>())}); break;
      case 'X': push({Kind::Text, 0, take(count<std::uint32_t>())}); break;
      default: return false;
    }
    return true;
  }

  // Tuples become lists.
  bool collect(unsigned char opcode) {
    switch (opcode) {
      case '(': marks_.push_back(stack_.size()); break;
      case '}': push({Kind::Dict}); break;
      case ']': case ')': push({Kind::List}); break;
      case 0x85: case 0x86: case 0x87: push({Kind::List, 0, {}, pop(opcode - 0x84)}); break;
      case 't': push({Kind::List, 0, {}, pop_to_mark()}); break;
      case 'a': extend(Kind::List, pop(1)); break;
      case 'e': extend(Kind::List, pop_to_mark()); break;
      case 's': extend(Kind::Dict, pop(2)); break;
      case 'u': extend(Kind::Dict, pop_to_mark()); break;
      default: return false;
    }
    return true;
  }

  bool refer(unsigned char opcode) {
    switch (opcode) {
      case 0x80: take(1); break;  // PROTO
      case 0x95: take(8); break;  // FRAME
      case 'q': remember(count<std::uint8_t>()); break;
      case 'r': remember(count<std::uint32_t>()); break;
      case 0x94: remember(memo_.size()); break;
      case 'h': recall(count<std::uint8_t>()); break;
      case 'j': recall(count<std::uint32_t>()); break;
      case 'c': { const std::string_view module = line(); push_name(module, line()); break; }
      case 0x93: { const auto parts = pop(2); push_name(parts[0]->text, parts[1]->text); break; }
      case 'Q': push_storage(*pop()); break;
      case 'R': { const auto call = pop(2); push_result(*call[0], *call[1]); break; }
      default: return false;
    }
    return true;
  }
  // clang-format on

  void push_name(std::string_view module, std::string_view name) {
    if (!(module == "torch" && storage_type(name)) && !(module == "collections" && name == "OrderedDict") &&
        !(module == "torch._utils" && name == "_rebuild_tensor_v2")) {
      throw InputError(std::format("holds more than plain data and tensors: it names {}, which is not run",
                                   quote(std::format("{:.80}.{:.80}", module, name))));
    }
    push({Kind::Name, 0, name});
  }

  // `id` is the tuple ("storage", type, key, device, elements).
  void push_storage(const Value& id) {
    require(id.items.size() == 5 && storage_type(id.items[1]->text) != nullptr);
    push({Kind::Storage, 0, id.items[2]->text, {id.items[1]}});
  }

  // Stands in for a call. A tensor's first arguments are its storage, offset, shape and strides.
  void push_result(const Value& callee, const Value& arguments) {
    require(callee.kind == Kind::Name);
    const auto& items = arguments.items;
    if (callee.text == "OrderedDict" && items.empty()) {
      push({Kind::Dict});
      return;
    }
    require(callee.text == "_rebuild_tensor_v2" && items.size() == 6 && items[0]->kind == Kind::Storage);
    push({Kind::Tensor, 0, {}, {items.begin(), items.begin() + 4}});
  }

  std::string_view take(std::size_t bytes) {
    require(bytes <= rest_.size());
    return std::exchange(rest_, rest_.substr(bytes)).substr(0, bytes);
  }
  std::string_view line() {
    const std::string_view text = take(rest_.find('\n'));
    take(1);
    return text;
  }
  template <class T>
  double number() {
    return load<T>(take(sizeof(T)).data());  // NOLINT(bugprone-suspicious-stringview-data-usage)
  }
  template <class T>
  std::size_t count() {
    return static_cast<std::size_t>(number<T>());
  }
  double long_integer() {
    const std::string_view bytes = take(count<std::uint8_t>());
    double value = !bytes.empty() && static_cast<signed char>(bytes.back()) < 0 ? -1 : 0;
    for (std::size_t i = bytes.size(); i-- > 0;) value = value * 256 + static_cast<unsigned char>(bytes[i]);
    return value;
  }
  double big_endian_double() {
    std::array<char, sizeof(double)> bytes{};
    std::ranges::reverse_copy(take(bytes.size()), bytes.begin());
    return std::bit_cast<double>(bytes);
  }

  void push(Value value) { stack_.push_back(&values_.emplace_back(std::move(value))); }
  Value* top() const {
    require(!stack_.empty());
    return stack_.back();
  }
  std::vector<const Value*> pop(std::size_t values) {
    require(values <= stack_.size());
    std::vector<const Value*> popped(stack_.end() - static_cast<std::ptrdiff_t>(values), stack_.end());
    stack_.resize(stack_.size() - values);
    return popped;
  }
  const Value* pop() { return pop(1)[0]; }
  std::vector<const Value*> pop_to_mark() {
    require(!marks_.empty() && marks_.back() <= stack_.size());
    const std::size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }
  void extend(Kind kind, const std::vector<const Value*>& items) const {
    require(top()->kind == kind && (kind == Kind::List || items.size() % 2 == 0));
    top()->items.append_range(items);
  }
  void remember(std::size_t key) { memo_[key] = top(); }
  void recall(std::size_t key) {
    require(memo_.contains(key));
    stack_.push_back(memo_[key]);
  }

  std::string_view rest_;
  std::deque<Value>& values_;
  std::vector<Value*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::size_t, Value*> memo_;
};

// A size, stride or offset. The bound keeps an offset plus a few products of two extents from overflowing.
std::size_t extent(const Value* value) {
  require(value->kind == Kind::Number && value->number >= 0 && value->number <= 0x1p30);
  return static_cast<std::size_t>(value->number);
}

std::vector<std::size_t> extents(const Value* list) {
  require(list->items.size() <= 8);
  return list->items | std::views::transform(extent) | std::ranges::to<std::vector>();
}

}  // namespace

Pickle::Pickle(std::string_view bytes) : root_(Machine(bytes, values_).run()) {}

const Value* Value::find(std::string_view key) const {
  for (std::size_t i = items.size(); kind == Kind::Dict && i > 0; i -= 2) {
    if (items[i - 2]->text == key) return items[i - 1];
  }
  return nullptr;
}

std::vector<std::size_t> tensor_shape(const Value& tensor, std::string_view name) {
  if (tensor.kind != Kind::Tensor) throw InputError(std::format("{} is not a tensor", quote(name)));
  return extents(tensor.items[2]);
}

std::vector<double> tensor_values(const Value& tensor, std::string_view name,
                                  const std::vector<std::size_t>& shape, const StorageReader& storage) {
  if (const auto stored = tensor_shape(tensor, name); stored != shape)
    throw InputError(std::format("{} has the shape {}, not {}", quote(name), stored, shape));
  const std::vector<std::size_t> strides = extents(tensor.items[3]);
  require(strides.size() == shape.size());
  const StorageType& type = *storage_type(tensor.items[0]->items[0]->text);
  const std::string_view bytes = storage(tensor.items[0]->text);

  const std::size_t elements = std::ranges::fold_left(shape, 1UZ, std::multiplies());
  std::vector<double> values(elements);
  for (std::size_t element = 0; element < elements; ++element) {
    std::size_t at = extent(tensor.items[1]);
    for (std::size_t axis = shape.size(), rest = element; axis-- > 0; rest /= shape[axis])
      at += rest % shape[axis] * strides[axis];
    if (at >= bytes.size() / type.bytes) throw InputError(std::format("{} is cut short", quote(name)));
    values[element] = type.load(&bytes[at * type.bytes]);
  }
  return values;
}

}  // namespace circuitsweep
