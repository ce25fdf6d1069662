#include <algorithm>
#include <format>
#include <print>
#include <ranges>

#include "base/partners.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/row_notes.h"
#include "plan/inputs.h"
#include "tables/display.h"

namespace circuitsweep {
namespace {

std::string shown_token(Encoder& encoder, Token token) {
  const std::string piece = encoder.token_text(token);
  return std::format("{}{}", token, piece.empty() ? "" : ":" + quote(piece));
}

std::string token_list(Encoder& encoder, const std::vector<Token>& tokens) {
  std::string text;
  for (const Token token : tokens) text += shown_token(encoder, token) + ' ';
  return text;
}

std::string answer_list(Encoder& encoder, const std::vector<std::vector<Token>>& answers) {
  std::string text;
  for (const auto& answer : answers) text += std::format("[{}] ", trim(token_list(encoder, answer)));
  return text;
}

// Positions are shown as a file of pairs gives them: from 0, without BOS.
std::string shown_span(const Pair& pair, Span span) {
  const int first = span.first - (pair.has_bos ? 1 : 0);
  return span.count == 1 ? std::to_string(first) : std::format("{}..{}", first, first + span.count - 1);
}

// The tokens of one prompt whose partners are other tokens, each with its position and its partner's.
std::string partner_list(Encoder& encoder, const Pair& pair, Side side) {
  const auto shown = [&](Side of, int position) {
    const Token token = pair.prompt(of)[position];
    const std::string piece = encoder.token_text(token);
    return std::format("{} at {}", piece.empty() ? std::to_string(token) : quote(piece),
                       shown_span(pair, {.first = position}));
  };
  std::vector<std::string> items;
  for (const auto [position, partner] : std::views::enumerate(partners(pair, side))) {
    if (pair.prompt(side)[position] != pair.prompt(other(side))[partner])
      items.push_back(
          std::format("{} -> {}", shown(side, static_cast<int>(position)), shown(other(side), partner)));
  }
  return items.empty() ? "each token's partner is the same token" : join(items, ", ");
}

std::string position_list(const Pair& pair, Side side) {
  std::string text;
  for (const std::string& name : std::views::keys(pair.positions))
    text += std::format("{}={} ", name, shown_span(pair, named_span(pair, name, side).value()));
  return text;
}

std::vector<Fields> pair_lines(Encoder& encoder, const Pair& pair) {
  std::vector<Fields> lines;
  const auto add = [&](const std::string& label, const std::string& text) {
    if (!text.empty()) lines.push_back({"", label, text});
  };
  add("clean", token_list(encoder, pair.clean));
  add("corrupted", token_list(encoder, pair.corrupted));
  if (!pair.has_equal_lengths()) {
    add("clean partners", partner_list(encoder, pair, Side::Clean));
    add("corrupted partners", partner_list(encoder, pair, Side::Corrupted));
  }
  add("correct", token_list(encoder, pair.correct));
  add("incorrect", token_list(encoder, pair.incorrect));
  add("whole correct", answer_list(encoder, pair.answers.correct));
  add("whole incorrect", answer_list(encoder, pair.answers.incorrect));
  if (!pair.group.empty()) add("group", quote(pair.group));
  const std::string positions = position_list(pair, Side::Clean);
  add("positions", positions);
  if (const std::string others = position_list(pair, Side::Corrupted); others != positions)
    add("corrupted positions", others);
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
