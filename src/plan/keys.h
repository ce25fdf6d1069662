#pragma once

#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "plan/inputs.h"

// A key is a hash of all that determines a result. Equal keys are computed once, and name the stored files.
namespace circuitsweep {

// Part of every key. Raise it only when results change by more than rounding: no earlier run then resumes.
inline constexpr int kNumericsVersion = 1;
// Part of the cache's keys alone, as the processor is. Raise it when the reference runs' bits change.
inline constexpr int kRoundingVersion = 5;

// Of the weights, their precision and the kind of device.
std::string model_key(const Inputs& inputs, int model);
std::string key_of(const std::vector<const Pair*>& pairs);
std::string key_of(const Circuit& circuit);
std::string key_of(const Scores& scores);

// Values with a `key`, each held once.
template <class T>
class Distinct {
 public:
  int add(T value) {
    const auto [entry, added] = index_.try_emplace(value.key, size());
    if (added) values_.push_back(std::move(value));
    return entry->second;
  }

  const T& operator[](int index) const { return values_[index]; }
  int size() const { return static_cast<int>(values_.size()); }

 private:
  std::vector<T> values_;
  std::unordered_map<std::string, int> index_;
};

}  // namespace circuitsweep
