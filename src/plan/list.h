#pragma once

#include <cstdint>
#include <ranges>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace circuitsweep {

// A position in a List<T>. An index into one kind of list does not compile as an index into another.
template <class T>
struct Index {
  std::uint32_t value = 0;

  auto operator<=>(const Index&) const = default;
};

template <class T>
using Indices = std::vector<Index<T>>;

// A list that only grows, so that its indices stay valid.
template <class T>
class List {
 public:
  Index<T> add(T item) {
    items_.push_back(std::move(item));
    return {size() - 1};
  }

  // Adds the item unless an item with the same `key` was added this way. Returns the index of either.
  Index<T> add_distinct(T item) {
    const auto [entry, is_new] = by_key_.try_emplace(item.key);
    if (is_new) entry->second = add(std::move(item));
    return entry->second;
  }

  const T& operator[](Index<T> index) const { return items_[index.value]; }
  std::uint32_t size() const { return items_.size(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }
  auto indices() const {
    return std::views::iota(0U, size()) | std::views::transform([](std::uint32_t i) { return Index<T>{i}; });
  }

 private:
  std::vector<T> items_;
  std::unordered_map<std::string, Index<T>> by_key_;
};

}  // namespace circuitsweep
