#include <print>

#include "cli/commands.h"
#include "tables/csv.h"
#include "tables/earlier.h"

namespace circuitsweep {

int gather_command(const std::filesystem::path& folder) {
  for (const Fields& line : gather_cells(folder)) std::print("{}", csv_line(line));
  return 0;
}

}  // namespace circuitsweep
