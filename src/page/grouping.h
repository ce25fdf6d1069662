#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <unordered_map>
#include <vector>

#include "tables/rows.h"

// Groups and finds rows by their labels. A `part` is a pointer to a member, or a function of the row.
namespace circuitsweep::page {

// A text that is equal for two lists of values exactly if the values are. Keys can be joined with `+`.
std::string key_from(const auto&... values) {
  std::string key;
  (key.append(field_text(values)).push_back('\0'), ...);
  return key;
}

inline std::string series_key(const SeriesLabels& of) {
  return key_from(of.model, of.dataset, of.circuit, of.level, of.ranking);
}
inline std::string variant_key(const VariantLabels& of) { return key_from(of.intervention, of.metric); }
inline std::string task_key(const SummaryLabels& of) { return key_from(of.model, of.dataset, of.metric); }
inline std::string test_key(const SummaryLabels& of) { return key_from(of.level, of.intervention); }
inline std::string summary_key(const SummaryLabels& of) {
  return series_key(of) + key_from(of.size) + variant_key(of);
}

// Groups the items that agree in every part. The groups are in the order of their first items.
template <class T>
std::vector<std::vector<const T*>> group_by(const std::vector<const T*>& items, const auto&... parts) {
  std::unordered_map<std::string, std::size_t> places;
  std::vector<std::vector<const T*>> groups;
  for (const T* item : items) {
    const auto [place, added] = places.try_emplace(key_from(std::invoke(parts, *item)...), groups.size());
    if (added) groups.emplace_back();
    groups[place->second].push_back(item);
  }
  return groups;
}

template <class T>
class RowIndex {
 public:
  RowIndex(const std::vector<const T*>& rows, const auto& key_of_row) {
    for (const T* row : rows) rows_[key_of_row(*row)].push_back(row);
  }

  const std::vector<const T*>& all(const std::string& key) const {
    const auto found = rows_.find(key);
    return found == rows_.end() ? none_ : found->second;
  }

  const T* first(const std::string& key) const {  // null if no row has the key
    const std::vector<const T*>& rows = all(key);
    return rows.empty() ? nullptr : rows.front();
  }

 private:
  std::unordered_map<std::string, std::vector<const T*>> rows_;
  std::vector<const T*> none_;
};

}  // namespace circuitsweep::page
