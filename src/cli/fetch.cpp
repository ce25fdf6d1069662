#include <print>

#include "circuitsweep/checkpoint.h"
#include "cli/commands.h"
#include "plan/inputs.h"
#include "tables/display.h"

namespace circuitsweep {

int fetch_command(const JobOptions& options) {
  for (const ModelEntry& model : read_job(options.file, options.overrides).models) {
    const ModelLocation location = locate(model, options.file);
    fetch_weights(location);
    const Checkpoint checked(location.folder);
    std::print("{}", aligned({{model.name, location.folder.string()}}));
  }
  return 0;
}

}  // namespace circuitsweep
