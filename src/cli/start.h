#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "cli/commands.h"

// The commands for those who have no job file yet.
namespace circuitsweep {

struct EvalOptions {
  std::map<std::string, std::vector<std::string>> axes;  // by the job's key
  std::vector<std::string> scores;
  std::vector<std::string> files;
  std::string examples;  // `all`, or how many to evaluate on
};

int eval_command(const Group& group, const EvalOptions& options, RunOptions run);
int init_command(const std::filesystem::path& file);

}  // namespace circuitsweep
