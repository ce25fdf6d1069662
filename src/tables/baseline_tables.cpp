
#include <format>

#include "base/log.h"
#include "circuit/variants.h"
#include "tables/study_tables.h"
#include "tables/table_fields.h"

namespace circuitsweep {
namespace {

// Empty where a random circuit has no score.
std::optional<RandomBaseline> random_baseline(const Plan& plan, Scorer& scorer, const CellFamily& family,
                                              int size, int variant, const BySeed& scores) {
  std::vector<BySeed> random(plan.job().circuits[family.circuit].random_circuits);
  for (int seed = 0; seed < family.seeds; ++seed) {
    const Cell& cell = plan.cells[family.cell(size, seed, variant)];
    for (std::size_t draw = 0; draw < random.size(); ++draw) {
      std::optional<Resampled> score = scorer.score_of(cell, plan.extras[cell.extras].random[draw]);
      if (!score) return std::nullopt;
      random[draw].push_back(std::move(*score));
    }
  }
  return against_random(scores, random);
}

Fields baseline_fields(const std::optional<RandomBaseline>& random) {
  constexpr std::size_t kColumns = 7;
  if (!random) return Fields(kColumns);
  return Fields{number_field(random->mean), number_field(random->sd), number_field(random->max)} +
         estimate_fields(random->gap) + Fields{number_field(random->p_value)};
}

std::string minimality_lines(const Plan& plan, Scorer& scorer, const Cell& cell) {
  const std::optional<Resampled> whole = scorer.score_of(cell, cell.raw);
  if (!whole) return {};
  const Trial& trial = plan.trials[cell.raw];
  if (trial.count > kMaxMinimalityMembers) {
    log_line(std::format("minimality is skipped for {}: its circuit has {} members, and the limit is {}",
                         describe(cell_labels(plan, cell)), trial.count, kMaxMinimalityMembers));
    return {};
  }
  const Circuit circuit =
      trial.fixed ? *trial.fixed
                  : top(rank(scorer.results().scores(trial.scores), trial.level, trial.ranking), trial.count);
  const std::vector<std::uint32_t> members = members_of(circuit);
  std::string lines;
  for (std::size_t i = 0; i < members.size(); ++i) {
    Fields row = label_fields(cell_labels(plan, cell)) + Fields{member_name(circuit, members[i])};
    if (const std::optional<Resampled> rest = scorer.score_of(cell, plan.extras[cell.extras].without[i])) {
      const Estimate drop = paired_difference({*whole}, {*rest});
      row = row + Fields{number_field(rest->value)} + estimate_fields(drop) +
            Fields{drop.low > 0 ? "yes" : "no"};
    } else {
      row = row + Fields{""} + estimate_fields(std::nullopt) + Fields{""};
    }
    lines += csv_line(row);
  }
  return lines;
}

}  // namespace

std::string baselines_table(const Plan& plan, Scorer& scorer) {
  std::string text = csv_line(label_fields(kLabelColumns, {kSeedColumn}) +
                              Fields{"seeds", "score", "random_circuits", "random_mean", "random_sd",
                                     "random_max", "gap", "gap_low", "gap_high", "p_value"});
  for (const CellFamily& family : plan.families) {
    const int draws = plan.job().circuits[family.circuit].random_circuits;
    for (int size = 0; draws > 0 && size < family.sizes; ++size) {
      for (int variant = 0; variant < family.variants; ++variant) {
        const BySeed scores = scorer.scores(family, size, variant);
        if (scores.empty()) continue;
        text += csv_line(
            label_fields(cell_labels(plan, plan.cells[family.cell(size, 0, variant)]), {kSeedColumn}) +
            Fields{std::to_string(family.seeds), number_field(mean_value(scores)), std::to_string(draws)} +
            baseline_fields(random_baseline(plan, scorer, family, size, variant, scores)));
      }
    }
  }
  return text;
}

std::string minimality_table(const Plan& plan, Scorer& scorer) {
  std::string text = csv_line(label_fields(kLabelColumns) +
                              Fields{"member", "score", "drop", "drop_low", "drop_high", "needed"});
  for (const Cell& cell : plan.cells) {
    if (plan.job().circuits[plan.families[cell.family].circuit].minimality)
      text += minimality_lines(plan, scorer, cell);
  }
  return text;
}

}  // namespace circuitsweep
