#pragma once

#include <string>
#include <vector>

#include "cluster/group.h"

namespace circuitsweep {

// One line of `doctor`'s report. The text of a problem ends with its remedy.
struct Remark {
  std::string topic;
  std::string text;
  bool is_problem = false;

  bool operator==(const Remark&) const = default;
};

inline Remark problem(std::string topic, std::string text) {
  return {.topic = std::move(topic), .text = std::move(text), .is_problem = true};
}

// Prints remarks as they are made, so that a check that hangs leaves the earlier ones to be read.
class Checkup {
 public:
  explicit Checkup(const Group& group) : group_(group) {}

  // Every rank calls this with its own remarks. Equal ones are printed once, with the names of their nodes
  // unless they hold on every node.
  void add(const std::vector<Remark>& here);

  int problems() const { return problems_; }

 private:
  const Group& group_;
  int problems_ = 0;
};

}  // namespace circuitsweep
