#pragma once

#include <cstddef>
#include <list>
#include <string>
#include <unordered_map>
#include <utility>

namespace circuitsweep {

// Values in memory, up to a total size. The least recently used go first, and the newest always stays.
template <class Value>
class Lru {
 public:
  explicit Lru(std::size_t byte_limit) : byte_limit_(byte_limit) {}

  bool contains(const std::string& key) const { return index_.contains(key); }

  // Null where absent. Like insert()'s result, valid until the next change.
  const Value* find(const std::string& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->value;
  }

  const Value& insert(const std::string& key, Value value, std::size_t bytes) {
    erase(key);
    make_room(bytes);
    entries_.push_front({key, std::move(value), bytes});
    index_[key] = entries_.begin();
    bytes_ += bytes;
    return entries_.front().value;
  }

  void make_room(std::size_t bytes) {
    while (!entries_.empty() && bytes_ + bytes > byte_limit_) erase(entries_.back().key);
  }

  void erase(const std::string& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return;
    const auto entry = found->second;
    bytes_ -= entry->bytes;
    index_.erase(found);
    entries_.erase(entry);
  }

  void clear() { *this = Lru(byte_limit_); }

 private:
  struct Entry {
    std::string key;
    Value value;
    std::size_t bytes = 0;
  };
  std::size_t byte_limit_;
  std::size_t bytes_ = 0;
  std::list<Entry> entries_;  // newest first
  std::unordered_map<std::string, typename std::list<Entry>::iterator> index_;
};

}  // namespace circuitsweep
