#include <print>

#include "cli/commands.h"
#include "tables/csv.h"
#include "tables/earlier.h"

namespace circuitsweep {

int gather_command(const std::filesystem::path& folder, bool maps) {
  for (const Fields& line : gather_cells(folder, maps ? output::kMapTable : output::kSweep))
    std::print("{}", csv_line(line));
  return 0;
}

}  // namespace circuitsweep
