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

std::string decoded_answers(Encoder& encoder, const std::vector<Token>& answers) {
  const auto decoded = [&](Token token) { return quote(encoder.token_text(token)); };
  const std::string text =
      join(answers | std::views::take(kSampleAnswers) | std::views::transform(decoded), ", ");
  return answers.size() > kSampleAnswers
             ? std::format("{} and {} more", text, answers.size() - kSampleAnswers)
             : text;
}

// Empty if the model has no tokenizer.
std::string decoded_ending(Encoder& encoder, const Pair& pair) {
  const auto prompt = std::span(pair.clean).subspan(pair.has_bos ? 1 : 0);
  std::string text;
  for (const Token token : prompt.last(std::min(prompt.size(), kSampleTokens)))
    text += encoder.token_text(token);
  return text;
}

void note_answers(const Inputs& inputs, Site site, Encoder& encoder) {
  const EncodedDataset& dataset = inputs.encoded.at(site);
  for (const auto& [row, pair] :
       dataset.pairs | std::views::enumerate | std::views::filter([](const auto& it) {
         return std::get<1>(it).has_value();
       }) | std::views::take(kSampleRows)) {
    const std::string ending = decoded_ending(encoder, *pair);
    if (ending.empty()) continue;
    log_line(std::format("{}, for {}: after {}, {} against {}",
                         row_origin(inputs.datasets[site.dataset], row), inputs.job.models[site.model].name,
                         quote(ending), decoded_answers(encoder, pair->correct),
                         decoded_answers(encoder, pair->incorrect)));
  }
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
        if (site.model == model && inputs.datasets[site.dataset].spec.needs_answers)
          note_answers(inputs, site, encoder);
      }
    } catch (const InputError& error) {
      // Rows of token ids run without the tokenizer.
      log_line(std::format("the answers cannot be shown as text: {}", error.what()));
    }
  }
}

}  // namespace circuitsweep
