#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "base/text.h"
#include "page/numbers.h"
#include "page/sections.h"

// Puts the claims (claims.h) into words and tables.
namespace circuitsweep::page {
namespace {

constexpr std::size_t kMaxExperiments = 100;
constexpr std::size_t kMaxSeries = 500;          // in all, divided between the experiments
constexpr std::size_t kMaxDetailedTests = 2000;  // past this, only featured sizes are detailed
constexpr std::size_t kMaxNamedMembers = 12;

constexpr auto kConclusions = std::to_array<Named<Conclusion>>({
    {"sufficient", Conclusion::Sufficient},
    {"depends on the test", Conclusion::DependsOnTest},
    {"patches in", Conclusion::PatchesIn},
    {"not sufficient", Conclusion::NotSufficient},
    {"inconclusive", Conclusion::Inconclusive},
    {"open", Conclusion::Open},
    {"no claim", Conclusion::NoClaim},
    {"no score", Conclusion::NoScore},
});

constexpr auto kSides = std::to_array<Named<ThresholdSide>>(
    {{"above", ThresholdSide::Above}, {"below", ThresholdSide::Below}, {"across", ThresholdSide::Across}});

template <class T>
struct Explained {
  std::string_view name;
  T value;
  std::string_view explanation;
};

constexpr auto kFlags = std::to_array<Explained<Flag>>({
    {"tests disagree", Flag::TestsDisagree,
     "Patching-in and a circuit-only pass give different verdicts. Patching-in is far easier to pass, since "
     "one restored edge can carry the whole answer; rely on the circuit-only pass."},
    {"score and share disagree", Flag::RatioDisagrees,
     "A circuit-only pass meets the threshold as a score or as a share of the full model, but not as both. "
     "The score starts from the empty circuit's metric, and the share from zero."},
    {"patching-in has no baseline", Flag::NoBaseline,
     "Patching-in met the threshold, but random circuits of this size may do so too. It is no evidence "
     "until the job sets random_circuits."},
    {"random circuits do as much", Flag::LikeRandom,
     "A test met the threshold, but random circuits of the same size reach it too, or the lead over them is "
     "not clear of zero. That test does not single out this circuit."},
    {"not held out", Flag::SharedRows,
     "Some evaluated rows also served to discover the circuit or to choose its size."},
    {"whole graph", Flag::WholeGraph,
     "This circuit holds every member of its level, so it meets any threshold by definition."},
});

// The explanation is what a job needs in order to test the property.
constexpr auto kProperties = std::to_array<Explained<Property>>({
    {"sufficiency", Property::Sufficiency, "a circuit-only pass, such as patching"},
    {"necessity", Property::Necessity, "a knockout intervention"},
    {"specificity", Property::Specificity, "a dataset with role: control"},
});

std::string names_in(const auto& table, const auto& values, std::string_view separator) {
  return join(values | std::views::transform([&](auto value) { return name_in(table, value); }), separator);
}

std::string verdict_text(Verdict verdict) {
  return verdict == Verdict::None ? "no score" : field_text(verdict);
}

Tone tone_of(Verdict verdict) {
  switch (verdict) {
    case Verdict::None:
      return Tone::Plain;
    case Verdict::Met:
      return Tone::Good;
    case Verdict::NotMet:
      return Tone::Bad;
    case Verdict::Inconclusive:
    case Verdict::NoClaim:
      return Tone::Doubtful;
  }
  std::unreachable();
}

Entry verdict_entry(Verdict verdict, std::string note) {
  return {verdict_text(verdict), std::move(note), tone_of(verdict)};
}

// Joins those of the remarks that are not empty.
std::string remarks(Fields parts) {
  std::erase(parts, "");
  return join(parts, "; ");
}

// The verdict as the tables have it. `detail` goes before its note.
Entry test_entry(const Test& test, const std::string& detail) {
  const Row& row = *test.row;
  const bool like_random = row.verdict == Verdict::Met && test.random != nullptr && !test.beats_random();
  Entry entry = verdict_entry(row.verdict,
                              remarks({detail, row.note, like_random ? "random circuits do as much" : ""}));
  const bool lacks_baseline = test.kind == TestKind::PatchingIn && test.random == nullptr;
  if (row.verdict == Verdict::Met && (like_random || lacks_baseline)) entry.tone = Tone::Doubtful;
  return entry;
}

// Where a circuit-only pass lies by the two criteria, if they differ.
std::string sides_text(const Test& test) {
  if (test.as_score == test.as_ratio || test.as_score == ThresholdSide::None ||
      test.as_ratio == ThresholdSide::None)
    return "";
  return std::format("score {} the threshold, share {} it", name_in(kSides, test.as_score),
                     name_in(kSides, test.as_ratio));
}

Entry conclusion_entry(const Claim& claim) {
  Entry entry{std::string(name_in(kConclusions, claim.conclusion)), names_in(kFlags, claim.flags, "; "),
              Tone::Doubtful};
  if (claim.conclusion == Conclusion::Sufficient && claim.flags.empty()) entry.tone = Tone::Good;
  if (claim.conclusion == Conclusion::NotSufficient) entry.tone = Tone::Bad;
  return entry;
}

Entry estimate_entry(const Estimate& estimate) { return {decimal(estimate.value), interval(estimate)}; }

Entry size_entry(const Row& row) {
  const std::string size = row.size.empty() ? "fixed" : row.size;
  if (std::isnan(row.nodes)) return {size};
  if (row.level == Level::Neuron)
    return {size, counted(row.neurons, "neuron") + " in " + counted(row.nodes, "MLP")};
  const std::string nodes = counted(row.nodes, "node");
  return {size, row.level == Level::Node ? nodes : counted(row.edges, "edge") + ", " + nodes};
}

std::string origin_text(const Row& row) {
  const bool elsewhere =
      !row.found_model.empty() && (row.found_model != row.model || row.found_dataset != row.dataset);
  return field_text(row.level) + " level" +
         (elsewhere ? std::format(", found on {} · {}", row.found_model, row.found_dataset) : "");
}

Entry specificity_entry(const Claim& claim) {
  const Control* worst = claim.worst_control();
  if (worst == nullptr) return {"–"};
  const Estimate ratio = worst->row->specificity;
  return verdict_entry(worst->ruling.verdict,
                       std::format("{} ({} to {}), {}", brief(ratio.value), brief(ratio.low),
                                   brief(ratio.high), field_text(worst->row->intervention)));
}

// One test for each intervention, which gives the overview its columns. All circuits of a job take the same
// tests.
std::vector<Test> distinct_tests(const SeriesClaims& series) {
  std::vector<Test> tests;
  for (const Claim& claim : series.claims) tests.append_range(claim.tests);
  std::ranges::sort(tests, {}, [](const Test& test) { return std::pair(test.kind, test.row); });
  std::set<std::string> seen;
  std::erase_if(tests,
                [&](const Test& test) { return !seen.insert(field_text(test.row->intervention)).second; });
  return tests;
}

Entry column_entry(const Claim& claim, const Test& column) {
  for (const Test& test : claim.tests) {
    const Row& row = *test.row;
    if (row.intervention == column.row->intervention)
      return test_entry(test, row.verdict == Verdict::None ? "" : with_interval(row.under(row.criterion())));
  }
  return {"–", "has its own smallest circuit"};
}

Table overview(std::span<const SeriesClaims> shown) {
  Table table{{{"Circuit"}, {"Size"}, {"Sufficiency"}}};
  const std::vector<Test> columns = distinct_tests(shown.front());
  for (const Test& test : columns)
    table.header.push_back(
        {field_text(test.row->intervention), std::format("{}, by {}", name_in(kTestKinds, test.kind),
                                                         name_in(kCriteria, test.row->criterion()))});
  const bool controlled =
      std::ranges::any_of(shown, [](const SeriesClaims& it) { return !it.featured().controls.empty(); });
  if (controlled)
    table.header.push_back(
        {"Specificity", std::format("least on-task / off-task ≥ {}", shortest_text(kLeastSpecificity))});
  table.header.push_back({"Open criteria"});
  for (const SeriesClaims& series : shown) {
    const Claim& claim = series.featured();
    std::vector<Entry> row{{method_name(claim.row()), origin_text(claim.row()), Tone::Strong},
                           size_entry(claim.row()),
                           conclusion_entry(claim)};
    for (const Test& column : columns) row.push_back(column_entry(claim, column));
    if (controlled) row.push_back(specificity_entry(claim));
    row.push_back({claim.untested.empty() ? "none" : names_in(kProperties, claim.untested, ", ")});
    table.rows.push_back(std::move(row));
  }
  return table;
}

Entry random_entry(const Test& test) {
  if (test.random == nullptr) return {"–"};
  const BaselineRow& row = *test.random;
  return {std::format("{}, p = {}", decimal(row.random_mean), brief(row.p_value)),
          std::format("{} drawn; gap {}", row.random_circuits, with_interval(row.gap))};
}

Table details(std::span<const Claim> claims) {
  Table table{{{"Size"},
               {"Test"},
               {"Verdict"},
               {"Circuit", "mean metric"},
               {"Score", "from the empty circuit"},
               {"Score vs corrupt", "from the corrupted run"},
               {"Ratio", "share of the full model"},
               {"Row error", "0 if every example is as in the full model"}}};
  const bool randoms = std::ranges::any_of(claims | std::views::transform(&Claim::tests) | std::views::join,
                                           [](const Test& test) { return test.random != nullptr; });
  if (randoms) table.header.push_back({"Random circuits", "mean score, at the same size"});
  for (const Claim& claim : claims) {
    for (const Test& test : claim.tests) {
      const Row& row = *test.row;
      table.rows.push_back({&test == &claim.tests.front() ? size_entry(row) : Entry(),
                            {field_text(row.intervention), std::string(name_in(kTestKinds, test.kind))},
                            test_entry(test, row.status == kOkStatus ? sides_text(test) : row.status),
                            {brief(row.raw), "empty " + brief(row.empty)},
                            estimate_entry(row.score),
                            estimate_entry(row.score_vs_corrupt),
                            estimate_entry(row.ratio),
                            {decimal(row.row_error)}});
      if (randoms) table.rows.back().push_back(random_entry(test));
    }
  }
  return table;
}

std::string minimality_text(const Claim& claim) {
  std::vector<std::string> spare;
  const auto first_seed = group_by(claim.members, &MinimalityRow::seed).front();
  for (const MinimalityRow* row : first_seed) {
    if (row->needed != true) spare.push_back(row->member);
  }
  std::string text = std::format(
      "Minimality of {}, under {} and seed {}: leaving a member out clearly lowers the score for {} of {}.",
      circuit_title(claim.row()), field_text(claim.row().intervention), first_seed.front()->seed,
      first_seed.size() - spare.size(), first_seed.size());
  if (spare.empty()) return text;
  const bool more = spare.size() > kMaxNamedMembers;
  spare.resize(std::min(spare.size(), kMaxNamedMembers));
  return std::format("{} Not shown to be needed: {}{}.", text, join(spare, ", "),
                     more ? ", and others in minimality.csv" : "");
}

Notes flag_notes(std::span<const Claim> claims) {
  std::map<Flag, Fields> sizes;
  for (const Claim& claim : claims) {
    const std::string search =
        is_searched(claim.row()) ? " under " + field_text(claim.row().intervention) : "";
    for (const Flag flag : claim.flags) sizes[flag].push_back(claim.row().size + search);
  }
  Notes notes{.warning = true};
  for (const auto& [name, flag, explanation] : kFlags) {
    const Fields& at = sizes[flag];
    if (at.empty() || (flag == Flag::WholeGraph && claims.size() > 1)) continue;
    const std::string where = claims.size() == 1           ? ""
                              : at.size() == claims.size() ? "At every size: "
                                                           : std::format("At {}: ", join(at, ", "));
    notes.items.push_back(where + std::string(explanation));
  }
  return notes;
}

Notes property_notes(std::span<const Claim> claims, const Claim& featured) {
  Notes notes;
  for (const Control& control : featured.controls) {
    const TransferRow& row = *control.row;
    const auto& [verdict, note] = control.ruling;
    notes.items.push_back(std::format(
        "Specificity of {} against {}, under {}: {}. It scores {} there, an on-task to off-task ratio of {}.",
        circuit_title(featured.row()), experiment_title(row), field_text(row.intervention),
        remarks({verdict_text(verdict), note}), with_interval(row.score), with_interval(row.specificity)));
  }
  for (const Claim& claim : claims) {
    const bool decided = !claim.members.empty() && claim.members.front()->needed.has_value();
    if (decided && !obstacle_of(claim.row().task())) notes.items.push_back(minimality_text(claim));
  }
  for (const auto& [name, property, remedy] : kProperties) {
    if (!std::ranges::contains(featured.untested, property)) continue;
    const bool needs_size = property == Property::Necessity && is_searched(featured.row());
    notes.items.push_back(std::format("Open criterion: {}. It needs {}{}.", name, remedy,
                                      needs_size ? ", at a stated size" : ""));
  }
  return notes;
}

std::string full_model_text(const Row& row) {
  if (std::isnan(row.clean.value)) return "Nothing was measured.";
  return std::format("Mean {}: {} for the full model, and {} on the corrupted prompts, over {} of {}.",
                     field_text(row.metric),
                     traits(row.metric).chance == Chance::None ? "0" : with_interval(row.clean),
                     decimal(row.corrupt), counted(row.seeds, "seed"), counted(row.examples, "example"));
}

std::string left_out_text(const Row& row) {
  std::string text;
  if (row.dropped > 0)
    text += std::format(" Dropped as misaligned or invalid: {} a seed.", counted(row.dropped, "row"));
  if (row.incorrect > 0)
    text +=
        std::format(" Left out because the model gets them wrong: {} a seed.", counted(row.incorrect, "row"));
  return text;
}

// How much of an experiment is shown.
struct Detail {
  std::size_t most_series = 0;
  bool every_size = true;
  bool open = false;  // whether its folds start open
};

void add_experiment(Document& document, const Experiment& experiment, const Detail& detail) {
  const auto shown = std::span(experiment.series) | std::views::take(detail.most_series);
  const Run& run = *experiment.row->run;
  const std::string rule = experiment.row->is_on_control()
                               ? " Other tasks' circuits are scored on it, for their specificity."
                               : std::format(" Threshold: {} ≥ {}.", name_in(kCriteria, run.criterion),
                                             shortest_text(run.threshold));
  append(document, Paragraph{full_model_text(*experiment.row) + left_out_text(*experiment.row) + rule},
         Notes{.items = experiment.caveats, .warning = true});
  if (experiment.row->is_on_control() || shown.empty()) return;
  append(document, overview(shown));
  note_omitted(document, shown.size(), experiment.series.size(), "circuits", SummaryRow::kFile);
  for (const SeriesClaims& series : shown) {
    const Row& row = series.featured().row();
    const auto claims = detail.every_size ? std::span(series.claims) : std::span(&series.featured(), 1);
    const std::string title =
        std::format("{}, {} level: every test{}", claims.size() > 1 ? method_name(row) : circuit_title(row),
                    field_text(row.level), claims.size() > 1 ? " at every size" : "");
    append(document, Fold{.title = title, .open = detail.open}, details(claims), flag_notes(claims),
           property_notes(claims, series.featured()), FoldEnd{});
  }
}

void add_run_notes(Document& document, const Runs& runs) {
  for (const bool suspect : {false, true}) {
    Notes notes{.warning = suspect};
    for (const Run& run : runs) {
      Fields items = suspect ? run.cautions : Fields();
      if (is_threshold_suspect(run) == suspect) items.push_back(threshold_history(run));
      for (const std::string& item : items)
        notes.items.push_back((runs.size() > 1 ? run.name + ": " : "") + item);
    }
    append(document, std::move(notes));
  }
}

}  // namespace

void add_verdicts(Document& document, const Runs& runs, const std::vector<Experiment>& experiments) {
  if (experiments.empty()) return;
  append(document, Heading{2, "Verdicts"},
         Paragraph{"A test is met, or not met, where its whole 95% interval lies on one side of the "
                   "threshold, the model does the task, and enough distinct pairs were evaluated. A circuit "
                   "is sufficient where every circuit-only pass is met. Of several "
                   "sizes, a row shows the one that the job searched for, or else the least that meets the "
                   "first test, or else the one that scores best."});
  const auto shown = std::span(experiments) | std::views::take(kMaxExperiments);
  const bool every_size = all_rows<Row>(runs).size() <= kMaxDetailedTests;
  if (!every_size)
    append(document, Paragraph{"Only that size is detailed here; summary.csv has the others."});
  add_run_notes(document, runs);
  for (const Experiment& experiment : shown) {
    const std::string folder = runs.size() > 1 ? ", in " + experiment.row->run->name : "";
    append(document, Heading{3, experiment_title(*experiment.row) +
                                    (experiment.row->is_on_control() ? " (control task)" : "") + folder});
    add_experiment(document, experiment,
                   {.most_series = kMaxSeries / shown.size(),
                    .every_size = every_size,
                    .open = experiments.size() == 1 && experiment.series.size() == 1});
  }
  note_omitted(document, shown.size(), experiments.size(), "tasks", SummaryRow::kFile);
}

}  // namespace circuitsweep::page
