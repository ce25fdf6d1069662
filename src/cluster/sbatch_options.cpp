#include "cluster/sbatch_options.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <format>
#include <sstream>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

struct Synonym {
  const char* spelling;
  const char* name;
};

constexpr auto kVariables = std::to_array<Synonym>({
    {"SBATCH_ARRAY_INX", "array"},
    {"SBATCH_CPUS_PER_GPU", "cpus-per-gpu"},
    {"SBATCH_EXCLUSIVE", "exclusive"},
    {"SBATCH_GPUS", "gpus"},
    {"SBATCH_GPUS_PER_NODE", "gpus-per-node"},
    {"SBATCH_GPUS_PER_SOCKET", "gpus-per-socket"},
    {"SBATCH_GPUS_PER_TASK", "gpus-per-task"},
    {"SBATCH_GRES", "gres"},
    {"SBATCH_MEM_PER_CPU", "mem-per-cpu"},
    {"SBATCH_MEM_PER_GPU", "mem-per-gpu"},
    {"SBATCH_MEM_PER_NODE", "mem"},
    {"SBATCH_TRES_PER_TASK", "tres-per-task"},
});

constexpr auto kOtherSpellings = std::to_array<Synonym>({
    {"a", "array"},
    {"c", "cpus-per-task"},
    {"G", "gpus"},
    {"N", "nodes"},
    {"n", "ntasks"},
    {"tasks-per-node", "ntasks-per-node"},
});

}  // namespace

SbatchOptions::SbatchOptions(const Words& words) {
  for (const auto& [variable, name] : kVariables) {
    if (const char* value = std::getenv(variable)) values_[name] = value;
  }
  std::string open;  // The option that the next word may be the value of.
  for (const std::string& word : words) {
    if (word.starts_with('-') && word != "-" && word != "--") {
      open = add(word);
    } else if (open.empty() || word.starts_with('-') || word == ":") {
      throw InputError(
          std::format("{} is no option's value; the form is `submit JOB [options]`", quote(word)));
    } else {
      values_[std::exchange(open, "")] = word;
    }
  }
}

// Records an option. Returns its name if its value is yet to come, and otherwise an empty string.
std::string SbatchOptions::add(const std::string& word) {
  const bool is_long = word.starts_with("--");
  const std::size_t end = is_long ? std::min(word.find('='), word.size()) : 2;
  std::string name = is_long ? word.substr(2, end - 2) : word.substr(1, 1);
  for (const Synonym& synonym : kOtherSpellings) {
    if (name == synonym.spelling) name = synonym.name;
  }
  values_[name] = word.substr(std::min(end + (is_long ? 1 : 0), word.size()));
  return end == word.size() ? name : "";
}

int SbatchOptions::number(const std::string& name) const {
  return parse_number<std::uint16_t>(value(name)).value_or(0);
}

int SbatchOptions::count(const std::string& name, const std::string& resource) const {
  int total = 0;
  std::istringstream entries(replace_all(value(name), "=", ":"));
  for (std::string entry; std::getline(entries, entry, ',');) {
    if (entry.starts_with("gres/") || entry.starts_with("gres:"))
      entry.erase(0, std::string_view("gres/").size());
    if (entry == "none" || (!resource.empty() && entry.substr(0, entry.find(':')) != resource)) continue;
    total += parse_number<std::uint16_t>(entry.substr(entry.rfind(':') + 1)).value_or(1);
  }
  return total;
}

}  // namespace circuitsweep
