
#include <algorithm>
#include <cmath>
#include <format>

#include "base/text.h"
#include "page/sections.h"
#include "page/words.h"

namespace circuitsweep::page {
namespace {

constexpr std::size_t kMaxTasks = 100;
constexpr std::size_t kMaxSeries = 500;          // in all, shared between the tasks
constexpr std::size_t kMaxDetailedTests = 2000;  // past this, only featured sizes are detailed
constexpr std::size_t kMaxNamedMembers = 12;

Entry verdict_entry(Verdict verdict, std::string note) {
  const Tone tone = verdict == Verdict::Met      ? Tone::Good
                    : verdict == Verdict::NotMet ? Tone::Bad
                                                 : Tone::Doubtful;
  return {std::string(text_of(verdict)), std::move(note), verdict == Verdict::None ? Tone::Plain : tone};
}

Entry test_entry(const Test& test, std::string note) {
  Entry entry = verdict_entry(test.verdict, std::move(note));
  const bool needs_baseline = test.kind == TestKind::PatchingIn || test.random != nullptr;
  if (needs_baseline && test.verdict == Verdict::Met && !test.beats_random())
    return {test.random == nullptr ? "met, no baseline" : "met, so is random", entry.note, Tone::Doubtful};
  return entry;
}

Entry conclusion_entry(const Claim& claim) {
  std::vector<std::string_view> flags;
  flags.reserve(claim.flags.size());
  for (const Flag flag : claim.flags) flags.push_back(text_of(flag));
  const Tone tone = claim.conclusion == Conclusion::Sufficient && flags.empty() ? Tone::Good
                    : claim.conclusion == Conclusion::NotSufficient             ? Tone::Bad
                                                                                : Tone::Doubtful;
  return {std::string(text_of(claim.conclusion)), join(flags, "; "), tone};
}

Entry estimate_entry(const Estimate& estimate) { return {decimal(estimate.value), interval(estimate)}; }

std::string members_text(const Row& row) {
  if (row["edges"].empty()) return "";
  const std::string nodes = counted(row.number("nodes"), "node");
  return level_of(row) == Level::Node ? nodes : counted(row.number("edges"), "edge") + ", " + nodes;
}

Entry size_entry(const Row& row) { return {row["size"].empty() ? "fixed" : row["size"], members_text(row)}; }

std::string origin_text(const Row& row) {
  const bool elsewhere = !row["found_model"].empty() &&
                         row.key({"found_model", "found_dataset"}) != row.key({"model", "dataset"});
  return row["level"] + " level" +
         (elsewhere ? std::format(", found on {} · {}", row["found_model"], row["found_dataset"]) : "");
}

std::string judged_value(const Test& test) {
  return test.verdict == Verdict::None ? "" : with_interval(test.row->estimate(test.criterion()));
}

Entry specificity_entry(const Claim& claim) {
  const Control* worst = claim.worst_control();
  if (worst == nullptr) return {"–"};
  const Estimate ratio = worst->row->estimate("specificity");
  return verdict_entry(worst->verdict, std::format("{} ({} to {}), {}", brief(ratio.value), brief(ratio.low),
                                                   brief(ratio.high), (*worst->row)["intervention"]));
}

// A job's circuits all take the same tests.
std::vector<Test> distinct_tests(const Series& series) {
  std::vector<Test> tests;
  for (const Claim& claim : series.claims) tests.insert(tests.end(), claim.tests.begin(), claim.tests.end());
  std::ranges::sort(tests, {}, [](const Test& test) { return std::pair(test.kind, test.row); });
  std::set<std::string> seen;
  std::erase_if(tests, [&](const Test& test) { return !seen.insert((*test.row)["intervention"]).second; });
  return tests;
}

Entry column_entry(const Claim& claim, const Test& column) {
  for (const Test& test : claim.tests) {
    if ((*test.row)["intervention"] == (*column.row)["intervention"])
      return test_entry(test, judged_value(test));
  }
  return {"–", "has its own smallest circuit"};
}

Table overview(std::span<const Series> shown) {
  Table table{{{"Circuit"}, {"Size"}, {"Sufficiency"}}};
  const std::vector<Test> columns = distinct_tests(shown.front());
  for (const Test& test : columns)
    table.header.push_back(
        {(*test.row)["intervention"], std::format("{}, by {}", text_of(test.kind), test.criterion())});
  const bool controlled =
      std::ranges::any_of(shown, [](const Series& it) { return !it.claim().controls.empty(); });
  if (controlled)
    table.header.push_back({"Specificity", std::format("least on-task / off-task ≥ {}", kLeastSpecificity)});
  table.header.push_back({"Open criteria"});
  for (const Series& series : shown) {
    const Claim& claim = series.claim();
    std::vector<Entry> row{{method_name(claim.row()), origin_text(claim.row()), Tone::Strong},
                           size_entry(claim.row()),
                           conclusion_entry(claim)};
    for (const Test& column : columns) row.push_back(column_entry(claim, column));
    if (controlled) row.push_back(specificity_entry(claim));
    row.push_back({claim.open.empty() ? "none" : join(claim.open, ", ")});
    table.rows.push_back(std::move(row));
  }
  return table;
}

Entry random_entry(const Test& test) {
  if (test.random == nullptr) return {"–"};
  const Row& row = *test.random;
  return {std::format("{}, p = {}", decimal(row.number("random_mean")), brief(row.number("p_value"))),
          std::format("{} drawn; gap {}", row["random_circuits"], with_interval(row.estimate("gap")))};
}

Table details(std::span<const Claim> claims) {
  Table table{{{"Size"},
               {"Test"},
               {"Verdict"},
               {"Circuit", "mean metric"},
               {"Score", "from the empty circuit"},
               {"Score vs corrupt", "from the corrupted run"},
               {"Ratio", "share of the full model"}}};
  const bool randoms =
      std::ranges::any_of(claims, [](const Claim& it) { return it.tests.front().random != nullptr; });
  if (randoms) table.header.push_back({"Random circuits", "mean score, at the same size"});
  for (const Claim& claim : claims) {
    for (const Test& test : claim.tests) {
      const Row& row = *test.row;
      const std::string twice =
          test.as_share == Verdict::None
              ? ""
              : std::format("score {}; share {}", text_of(test.as_score), text_of(test.as_share));
      table.rows.push_back({&test == &claim.tests.front() ? size_entry(row) : Entry(),
                            {row["intervention"], std::string(text_of(test.kind))},
                            test_entry(test, row["status"] == "ok" ? twice : row["status"]),
                            {brief(row.number("raw")), "empty " + brief(row.number("empty"))},
                            estimate_entry(row.estimate("score")),
                            estimate_entry(row.estimate("score_vs_corrupt")),
                            estimate_entry(row.estimate("ratio"))});
      if (randoms) table.rows.back().push_back(random_entry(test));
    }
  }
  return table;
}

std::string minimality_text(const Claim& claim) {
  std::vector<std::string> spare;
  const Rows first_seed = group_by(claim.members, {"seed"}).front();
  for (const Row* row : first_seed) {
    if ((*row)["needed"] != "yes") spare.push_back((*row)["member"]);
  }
  std::string text = std::format(
      "Minimality of {}, under {} and seed {}: leaving a member out clearly lowers the score for {} of {}.",
      circuit_title(claim.row()), claim.row()["intervention"], (*first_seed.front())["seed"],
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
    const std::string search = is_searched(claim.row()) ? " under " + claim.row()["intervention"] : "";
    for (const Flag flag : claim.flags) sizes[flag].push_back(claim.row()["size"] + search);
  }
  Notes notes{.warning = true};
  for (const auto& [flag, at] : sizes) {
    if (flag == Flag::WholeGraph && claims.size() > 1) continue;
    const std::string where = claims.size() == 1           ? ""
                              : at.size() == claims.size() ? "At every size: "
                                                           : std::format("At {}: ", join(at, ", "));
    notes.items.push_back(where + std::string(explanation(flag)));
  }
  return notes;
}

Notes other_criteria(std::span<const Claim> claims, const Claim& featured) {
  Notes notes;
  for (const Control& control : featured.controls) {
    const Row& row = *control.row;
    notes.items.push_back(std::format(
        "Specificity of {} against {}, under {}: {}. It scores {} there, an on-task to off-task ratio of {}.",
        circuit_title(featured.row()), task_title(row), row["intervention"], text_of(control.verdict),
        with_interval(row.estimate("score")), with_interval(row.estimate("specificity"))));
  }
  for (const Claim& claim : claims) {
    if (!claim.members.empty()) notes.items.push_back(minimality_text(claim));
  }
  for (const std::string_view criterion : featured.open) {
    const char* remedy = criterion == "sufficiency" ? "a circuit-only pass, such as patching"
                         : criterion == "necessity" ? "a knockout intervention"
                                                    : "a dataset with role: control";
    notes.items.push_back(
        std::format("Open criterion: {}. It needs {}{}.", criterion, remedy,
                    criterion == "necessity" && is_searched(featured.row()) ? ", at a stated size" : ""));
  }
  return notes;
}

std::string baseline_text(const Row& row) {
  if (row["clean"].empty()) return "Nothing was measured.";
  return std::format("Mean {}: {} for the full model, and {} on the corrupted prompts, over {} of {}.",
                     row["metric"], row["metric"] == "kl" ? "0" : with_interval(row.estimate("clean")),
                     decimal(row.number("corrupt")), counted(row.number("seeds"), "seed"),
                     counted(row.number("n"), "example"));
}

std::string left_out_text(const Row& row) {
  std::string text;
  if (row.number("dropped") > 0)
    text += std::format(" Left out as misaligned: {} a seed.", counted(row.number("dropped"), "row"));
  if (row.number("incorrect") > 0)
    text += std::format(" Left out because the model gets them wrong: {} a seed.",
                        counted(row.number("incorrect"), "row"));
  return text;
}

void add_task(Document& document, const Task& task, std::size_t most_series, bool every_size, bool open) {
  const auto shown = std::span(task.series).first(std::min(most_series, task.series.size()));
  const std::string rule =
      task.control ? " Other tasks' circuits are scored on it, for their specificity."
                   : std::format(" Threshold: {} ≥ {}.", task.row->run->criterion, task.row->run->threshold);
  document.emplace_back(Paragraph{baseline_text(*task.row) + left_out_text(*task.row) + rule});
  document.emplace_back(Notes{task.caveats, true});
  if (task.control) return;
  document.emplace_back(overview(shown));
  note_omitted(document, shown.size(), task.series.size(), "circuits", "summary.csv");
  for (const Series& series : shown) {
    const Row& row = series.claim().row();
    const auto claims = every_size ? std::span(series.claims) : std::span(&series.claim(), 1);
    document.emplace_back(Fold{
        std::format("{}, {} level: every test{}", claims.size() > 1 ? method_name(row) : circuit_title(row),
                    row["level"], claims.size() > 1 ? " at every size" : ""),
        open});
    document.emplace_back(details(claims));
    document.emplace_back(flag_notes(claims));
    document.emplace_back(other_criteria(claims, series.claim()));
    document.emplace_back(FoldEnd{});
  }
}

void add_thresholds(Document& document, const Runs& runs) {
  for (const bool suspect : {false, true}) {
    Notes notes{.warning = suspect};
    for (const Run& run : runs) {
      if (is_threshold_suspect(run) == suspect)
        notes.items.push_back((runs.size() > 1 ? run.name + ": " : "") + threshold_history(run));
    }
    document.emplace_back(std::move(notes));
  }
}

}  // namespace

std::string task_title(const Row& row) { return task_name(row) + " · " + row["metric"]; }

std::string circuit_title(const Row& row) {
  return method_name(row) + (row["size"].empty()   ? ""
                             : is_listed_size(row) ? " at " + row["size"]
                                                   : " at its smallest size");
}

void add_verdicts(Document& document, const Runs& runs, const std::vector<Task>& tasks) {
  document.emplace_back(Heading{2, "Verdicts"});
  document.emplace_back(Paragraph{
      "A test is met, or not met, where its whole 95% interval lies on one side of the threshold. A circuit "
      "is sufficient where every circuit-only pass is met. Of several sizes, a row shows the one that the "
      "job searched for, or else the least that meets the first test, or else the one that scores best."});
  const auto shown = std::span(tasks).first(std::min(tasks.size(), kMaxTasks));
  const bool every_size = all_rows(runs, &Run::summary).size() <= kMaxDetailedTests;
  if (!every_size)
    document.emplace_back(Paragraph{"Only that size is detailed here; summary.csv has the others."});
  add_thresholds(document, runs);
  for (const Task& task : shown) {
    const std::string folder = runs.size() > 1 ? ", in " + task.row->run->name : "";
    document.emplace_back(
        Heading{3, task_title(*task.row) + (task.control ? " (control task)" : "") + folder});
    add_task(document, task, kMaxSeries / shown.size(), every_size,
             tasks.size() == 1 && task.series.size() == 1);
  }
  note_omitted(document, shown.size(), tasks.size(), "tasks", "summary.csv");
}

}  // namespace circuitsweep::page
