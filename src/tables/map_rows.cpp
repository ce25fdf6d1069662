#include "tables/map_rows.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

#include "base/partners.h"
#include "circuitsweep/error.h"
#include "tokenizer/unicode.h"

namespace circuitsweep {
namespace {

// The clean tokens whose activations a slice at this position takes. There are none if the pair lacks it.
// `partner` has an item for each token of the corrupted prompt.
std::vector<Token> clean_tokens(const Pair& pair, const std::vector<int>& partner,
                                const MapPosition& position) {
  const int written = pair.written_length(Side::Corrupted);
  Span patched{.count = 0};
  if (const int* from_end = std::get_if<int>(&position)) {
    if (written + *from_end >= 0) patched = {.first = written + *from_end};
  } else if (const auto named = named_span(pair, std::get<std::string>(position), Side::Corrupted)) {
    patched = *named;
  } else if (std::get<std::string>(position) == kAnswerPosition && !pair.answers.correct.empty()) {
    const std::vector<Token>& answer = pair.answers.correct.front();
    return {answer.begin(), answer.end() - 1};
  }
  std::vector<Token> tokens;
  for (const auto same :
       std::span(partner).subspan(patched.first, patched.count) | std::views::chunk_by(std::equal_to()))
    tokens.push_back(pair.clean[same.front()]);
  return tokens;
}

// A token may be part of a character. Each byte that is no valid UTF-8 becomes a replacement character.
std::string as_utf8(std::string_view bytes) {
  std::string text;
  for (std::size_t valid = 0; (valid = valid_utf8_prefix(bytes)) < bytes.size();
       bytes.remove_prefix(valid + 1))
    text.append(bytes.substr(0, valid)).append("\uFFFD");
  return text.append(bytes);
}

}  // namespace

// Empty if the model has no tokenizer that can be read, which rows of token ids do without.
std::string MapRows::decoded(int model, std::span<const Token> tokens) {
  if (std::exchange(model_, model) != model) encoder_.emplace(plan_.inputs->models[model].input);
  if (!encoder_) return "";
  try {
    return as_utf8(encoder_->text(tokens));
  } catch (const InputError&) {
    encoder_.reset();
    return "";
  }
}

const std::string& MapRows::token_at(Index<Sample> sample, const MapPosition& position) {
  const auto [known, is_new] = tokens_.try_emplace({sample, position});
  if (!is_new) return known->second;
  const Sample& rows = plan_.samples[sample];
  if (std::exchange(partnered_, sample) != sample) {
    partners_.clear();
    for (const Pair* pair : rows.pairs) partners_.push_back(partners(*pair, Side::Corrupted));
  }
  std::vector<std::vector<Token>> by_row;
  for (const auto& [pair, partner] : std::views::zip(rows.pairs, partners_))
    by_row.push_back(clean_tokens(*pair, partner, position));
  const auto first =
      std::ranges::find_if(by_row, [](const std::vector<Token>& tokens) { return !tokens.empty(); });
  if (first == by_row.end()) return known->second;
  std::string& text = known->second = decoded(rows.site.model, *first);
  const auto differs = [&](const std::vector<Token>& tokens) { return tokens != *first; };
  if (!text.empty() && std::ranges::any_of(by_row, differs)) text += "…";
  return text;
}

MapRow MapRows::of(const Cell& cell) {
  MapRow row = scorer_.score_slice(cell);
  if (row.position) row.token = token_at(plan_.sample_of(cell), *row.position);
  return row;
}

std::vector<MapRow> MapRows::of(const MapGrid& grid) {
  const auto row_of = [&](const Cell& cell) { return of(cell); };
  return {std::from_range, plan_.cells_in(grid) | std::views::transform(row_of)};
}

}  // namespace circuitsweep
