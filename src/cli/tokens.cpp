#include <algorithm>
#include <format>
#include <print>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/row_notes.h"
#include "plan/inputs.h"
#include "tables/display.h"

namespace circuitsweep {
namespace {

std::string token_list(Encoder& encoder, const std::vector<Token>& tokens) {
  std::string text;
  for (const Token token : tokens) {
    const std::string piece = encoder.token_text(token);
    text += std::format("{}{} ", token, piece.empty() ? "" : ":" + quote(piece));
  }
  return text;
}

std::vector<Fields> pair_lines(Encoder& encoder, const Pair& pair) {
  std::vector<Fields> lines{{"", "clean", token_list(encoder, pair.clean)},
                            {"", "corrupted", token_list(encoder, pair.corrupted)},
                            {"", "correct", token_list(encoder, pair.correct)},
                            {"", "incorrect", token_list(encoder, pair.incorrect)}};
  if (!pair.group.empty()) lines.push_back({"", "group", quote(pair.group)});
  std::string positions;
  for (const auto& [name, index] : pair.positions)
    positions += std::format("{}={} ", name, index - (pair.has_bos ? 1 : 0));
  if (!positions.empty()) lines.push_back({"", "positions", positions});
  return lines;
}

}  // namespace

int tokens_command(const JobOptions& options, std::size_t rows) {
  const Inputs inputs = read_inputs(read_job(options.file, options.overrides), options.file);
  for (const auto& [site, dataset] : inputs.encoded) {
    Encoder encoder(inputs.models[site.model].input);
    for (std::size_t row = 0; row < std::min(rows, dataset.pairs.size()); ++row) {
      const std::string origin = row_origin(inputs.datasets[site.dataset], row);
      std::print("{}", aligned({{inputs.job.models[site.model].name, dataset.name, origin}}));
      std::print("{}", dataset.pairs[row] ? aligned(pair_lines(encoder, *dataset.pairs[row]))
                                          : aligned({{"", "dropped", dataset.dropped.at(row).message}}));
    }
  }
  note_dropped_rows(inputs);
  return 0;
}

}  // namespace circuitsweep
