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

std::string to_bytes(const auto& value) {
  std::string bytes;
  Json::to_cbor(Json(value), bytes);
  return bytes;
}
template <class T>
T from_bytes(const std::string& bytes) {
  return Json::from_cbor(bytes).get<T>();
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
  on_root(group, [&] { bytes = to_bytes(compute()); });
  return from_bytes<decltype(compute())>(group.broadcast(std::move(bytes)));
}

// Every rank's `value`, by rank.
template <class T>
std::vector<T> from_every_rank(const Group& group, const T& value, Group::Scope scope = Group::Scope::World) {
  std::vector<T> all;
  for (const std::string& each : group.all_gather(to_bytes(value), scope)) all.push_back(from_bytes<T>(each));
  return all;
}

}  // namespace circuitsweep
