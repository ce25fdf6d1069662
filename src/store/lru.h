#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <string>
#include <utility>

namespace circuitsweep {

// Holds values in memory up to a total size. It drops the least recently used values first, and always keeps
// the newest value. Key is any ordered type, such as a tuple of indices.
template <class Value, class Key = std::string>
class Lru {
 public:
  explicit Lru(std::size_t byte_limit) : byte_limit_(byte_limit) {}

  bool contains(const Key& key) const { return index_.contains(key); }

  // Returns null if the key is absent. Like the result of insert(), the value is valid until the next change.
  const Value* find(const Key& key) {
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->value;
  }

  const Value& insert(const Key& key, Value value, std::size_t bytes) {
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

  void erase(const Key& key) {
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
    Key key;
    Value value;
    std::size_t bytes = 0;
  };
  std::size_t byte_limit_;
  std::size_t bytes_ = 0;
  std::list<Entry> entries_;  // newest first
  std::map<Key, typename std::list<Entry>::iterator> index_;
};

}  // namespace circuitsweep
