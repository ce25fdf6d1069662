#pragma once

#include <filesystem>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace circuitsweep {

// What a circuit file says, before it meets a graph.
struct Listing {
  struct Item {
    std::string name;
    double score = std::numeric_limits<double>::quiet_NaN();  // also where there is none
    std::optional<bool> in_graph;
  };
  enum class Form { Absent, Names, Attributes };  // ["m0"], or EAP-IG's {"m0": {"in_graph": true}}
  struct Section {
    Form form = Form::Absent;
    std::vector<Item> items;
  };

  std::map<std::string, double> cfg;  // its numbers and flags
  Section nodes;
  Section edges;
  std::string level;      // in files that we wrote with a circuit
  std::string other_key;  // the first top-level key that is none of the above
};

// Builds no document: one for Llama-1B would take many times the file's 28 MB. Throws InputError.
Listing read_listing(const std::filesystem::path& path);

}  // namespace circuitsweep
