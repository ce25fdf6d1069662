#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/json.h"
#include "cluster/group.h"

// Sends values between ranks. A struct needs a NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE that names its fields. It
// travels as CBOR, because JSON text cannot hold a NaN or a path that is not UTF-8. Every rank makes each
// call.
namespace circuitsweep {

// Calls `compute` on rank 0 alone, and returns its result on every rank. Throws GroupError if it throws.
template <class Compute>
auto from_root(const Group& group, const Compute& compute) {
  std::string bytes;
  together(group, [&] {
    if (group.is_root()) Json::to_cbor(Json(compute()), bytes);
  });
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
