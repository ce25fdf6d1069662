#pragma once

#include <map>
#include <string>
#include <vector>

namespace circuitsweep {

using Words = std::vector<std::string>;

// The options that a user gave for sbatch, as arguments or in its SBATCH_ variables, by their long names.
class SbatchOptions {
 public:
  // Throws InputError for a word that belongs to no option, because sbatch would take it for the script.
  explicit SbatchOptions(const Words& words);

  bool has(const std::string& name) const { return values_.contains(name); }
  std::string value(const std::string& name) const { return has(name) ? values_.at(name) : ""; }
  int number(const std::string& name) const;  // 0 unless the value is one whole number

  // How many of a resource, such as `gpu`, the option's list asks for. The list may be "gpu:a100:2,disk:1" or
  // "cpu=4,gres/gpu=1". Without a resource every entry counts, as in "a100:2,v100:1".
  int count(const std::string& name, const std::string& resource = "") const;

 private:
  std::string add(const std::string& word);

  std::map<std::string, std::string> values_;
};

}  // namespace circuitsweep
