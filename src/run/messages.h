#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/json.h"
#include "cluster/group.h"
#include "plan/list.h"

// Sends values between ranks. A struct needs a NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE that names its fields. It
// travels as CBOR, because JSON text cannot hold a NaN or a path that is not UTF-8. Every rank makes each
// call.
namespace circuitsweep {

// An index travels as a bare number, because a Json object for each takes many times the memory.
template <class T>
void to_json(Json& json, Index<T> index) {
  json = index.value;
}
template <class T>
void from_json(const Json& json, Index<T>& index) {
  json.get_to(index.value);
}

// Calls `action` on rank 0 alone. If it throws, every rank throws GroupError.
void on_root(const Group& group, const auto& action) {
  together(group, [&] {
    if (group.is_root()) action();
  });
}

// Like on_root, but returns the result of `compute` on every rank.
template <class Compute>
auto from_root(const Group& group, const Compute& compute) {
  std::string bytes;
  on_root(group, [&] { Json::to_cbor(Json(compute()), bytes); });
  return Json::from_cbor(group.broadcast(std::move(bytes))).get<decltype(compute())>();
}

// Every rank's `value`, by rank.
template <class T>
std::vector<T> from_every_rank(const Group& group, const T& value) {
  std::string bytes;
  Json::to_cbor(Json(value), bytes);
  std::vector<T> all;
  for (const std::string& each : group.all_gather(bytes)) all.push_back(Json::from_cbor(each).get<T>());
  return all;
}

}  // namespace circuitsweep
