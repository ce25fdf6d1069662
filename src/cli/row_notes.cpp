#include "cli/row_notes.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <span>

#include "base/log.h"
#include "base/text.h"

namespace circuitsweep {
namespace {

constexpr std::size_t kSampleRows = 3;
constexpr std::size_t kSampleAnswers = 2;  // of each side
constexpr std::size_t kSampleTokens = 5;   // at the end of the prompt

using TokenList = std::vector<Token>;

// One side's answers: `whole` unless that is empty, and otherwise the single `tokens`.
std::string decoded_answers(Encoder& encoder, const std::vector<TokenList>& whole, const TokenList& tokens) {
  const std::size_t count = whole.empty() ? tokens.size() : whole.size();
  std::vector<std::string> shown;
  shown.reserve(kSampleAnswers);
  for (std::size_t i = 0; i < std::min(count, kSampleAnswers); ++i)
    shown.push_back(quote(whole.empty() ? encoder.token_text(tokens[i]) : encoder.text(whole[i])));
  return join(shown, ", ") +
         (count > kSampleAnswers ? std::format(" and {} more", count - kSampleAnswers) : "");
}

// The end of the clean prompt, without its last `left_out` tokens. Empty if the model has no tokenizer.
std::string decoded_ending(Encoder& encoder, const Pair& pair, int left_out) {
  const auto prompt = std::span(pair.clean).first(pair.clean.size() - left_out).subspan(pair.has_bos ? 1 : 0);
  return encoder.text(prompt.last(std::min(prompt.size(), kSampleTokens)));
}

void note_answers(const Inputs& inputs, Site site, Encoder& encoder) {
  const EncodedDataset& dataset = inputs.encoded.at(site);
  const bool reads_whole = inputs.datasets[site.dataset].spec.needs_whole_answers;
  for (const auto& [row, pair] :
       dataset.pairs | std::views::enumerate | std::views::filter([](const auto& it) {
         return std::get<1>(it).has_value();
       }) | std::views::take(kSampleRows)) {
    const WholeAnswers whole = reads_whole ? pair->answers : WholeAnswers();
    const std::string ending = decoded_ending(encoder, *pair, whole.shared);
    if (ending.empty()) continue;
    const std::string incorrect = decoded_answers(encoder, whole.incorrect, pair->incorrect);
    log_line(std::format("{}, for {}: after {}, {}{}", row_origin(inputs.datasets[site.dataset], row),
                         inputs.job.models[site.model].name, quote(ending),
                         decoded_answers(encoder, whole.correct, pair->correct),
                         incorrect.empty() ? "" : " against " + incorrect));
  }
}

// An answer that goes on after the token at which the answers part, or null if the pair has none.
const TokenList* cut_answer(const Pair& pair) {
  for (const auto* side : {&pair.answers.correct, &pair.answers.incorrect}) {
    for (const TokenList& answer : *side) {
      if (std::ssize(answer) > pair.answers.shared + 1) return &answer;
    }
  }
  return nullptr;
}

// The first metric that reads single tokens, for a dataset that has one.
std::string_view one_token_metric(const DatasetEntry& dataset) {
  const std::vector<Metric> metrics = dataset.read_metrics();
  const auto cuts = [](Metric metric) { return compares_one_token(traits(metric)); };
  return traits(*std::ranges::find_if(metrics, cuts)).name;
}

void note_cut_answers(const Inputs& inputs, Site site, Encoder& encoder) {
  const EncodedDataset& encoded = inputs.encoded.at(site);
  const Dataset& dataset = inputs.datasets[site.dataset];
  const auto is_cut = [](const std::optional<Pair>& pair) { return pair && cut_answer(*pair) != nullptr; };
  const auto first = std::ranges::find_if(encoded.pairs, is_cut);
  if (first == encoded.pairs.end()) return;
  const Pair& pair = **first;
  const std::span answer = *cut_answer(pair);
  const auto shown = [&](std::span<const Token> tokens) {
    return needs_tokenizer(dataset) ? quote(encoder.text(tokens))
                                    : std::format("[{:.80}]", join(tokens, ", "));
  };
  log_line(std::format(
      "`{}` cuts an answer to one token in {} of the {} rows of {} for {}, such as {} to {} at {}; the "
      "metric "
      "`logprob_diff` reads whole answers",
      one_token_metric(inputs.job.datasets[site.dataset]), std::ranges::count_if(encoded.pairs, is_cut),
      encoded.pairs.size(), encoded.name, inputs.job.models[site.model].name, shown(answer),
      shown(answer.first(pair.answers.shared + 1)), row_origin(dataset, first - encoded.pairs.begin())));
}

}  // namespace

void note_dropped_rows(const Inputs& inputs) {
  for (const auto& [site, dataset] : inputs.encoded) {
    if (dataset.dropped.empty()) continue;
    std::vector<std::string> counts;
    for (const auto& [cause, count] : dropped_by_cause(dataset)) {
      const auto first =
          std::ranges::find(dataset.dropped, cause, [](const auto& it) { return it.second.cause; });
      counts.push_back(std::format("{}: {} (first at {})", cause, count,
                                   row_origin(inputs.datasets[site.dataset], first->first)));
    }
    log_line(std::format("{} of the {} rows of {} are dropped for {}; {}", dataset.dropped.size(),
                         dataset.pairs.size(), dataset.name, inputs.job.models[site.model].name,
                         join(counts, "; ")));
  }
}

void note_rows(const Plan& plan) {
  const Inputs& inputs = *plan.inputs;
  note_dropped_rows(inputs);
  for (int model = 0; model < std::ssize(inputs.models); ++model) {
    Encoder encoder(inputs.models[model].input);
    try {
      for (const Site site : std::views::keys(inputs.encoded)) {
        const DatasetSpec& spec = inputs.datasets[site.dataset].spec;
        if (site.model != model || !spec.needs_answers) continue;
        if (spec.needs_one_token) note_cut_answers(inputs, site, encoder);
        note_answers(inputs, site, encoder);
      }
    } catch (const InputError& error) {
      // Rows of token ids run without the tokenizer.
      log_line(std::format("the answers cannot be shown as text: {}", error.what()));
    }
  }
}

}  // namespace circuitsweep
