#include <print>

#include "cli/commands.h"
#include "page/report.h"
#include "results/folder.h"

namespace circuitsweep {

int report_command(const std::vector<std::filesystem::path>& folders, std::filesystem::path out) {
  if (out.empty()) out = folders.size() == 1 ? folders.front() : "out/report";
  write_report(folders, out);
  std::println("{}\n{}", (out / output::kHtmlReport).string(), (out / output::kMarkdownReport).string());
  return 0;
}

}  // namespace circuitsweep
