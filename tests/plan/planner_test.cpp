#include <cmath>

#include "plan/planning.h"

namespace circuitsweep::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::SizeIs;

constexpr std::string_view kSmallJob = R"(
models: gpt2
datasets: pairs.jsonl
circuits: eap-ig
sizes: 5
examples: {discover: 6, evaluate: 4})";

class Planner : public Planning {
 protected:
  static const Cell& only_cell(const Plan& plan) {
    EXPECT_EQ(plan.cells.size(), 1);
    return plan.cells[{0}];
  }

  // The plan once every probe of its first cell has run, and has given values(trial).
  template <class Values>
  static Plan after_probes(const Plan& plan, const Values& values) {
    ProbeValues known = plan.probe_values;
    for (const Index<Trial> probe : trials_of(plan, plan.cells[{0}]))
      known[plan.trials[probe].key] = {values(plan.trials[probe])};
    return make_plan(plan.inputs, known);
  }

  // The same for `keep: correct`, whose probes measure each row's accuracy.
  static Plan after_accuracy(const Plan& plan, double (*accuracy)(std::size_t position)) {
    return after_probes(plan, [&](const Trial& trial) {
      const std::size_t rows = plan.samples[plan.conditions[trial.condition].sample].rows.size();
      return std::vector(std::from_range, std::views::iota(0UZ, rows) | std::views::transform(accuracy));
    });
  }
};

TEST_F(Planner, NestsSizeSeedInterventionAndMetricInThatOrder) {
  const Plan plan = plan_of(kSmallJob, {"sizes=[5, 9]", "seeds=[7, 3]", "interventions=[zero, patching]",
                                        "datasets.metrics=[kl, logit_diff]", "levels=[node, edge]"});
  std::vector<std::string> expected;
  for (const auto& [level, size, seed, intervention, metric] :
       std::views::cartesian_product(Settings{"node", "edge"}, Settings{"5", "9"}, Settings{"7", "3"},
                                     Settings{"zero", "patching"}, Settings{"kl", "logit_diff"})) {
    expected.push_back(
        std::format("model=gpt2 dataset=pairs circuit=eap-ig level={} ranking=absolute size={} "
                    "seed={} intervention={} metric={}",
                    level, size, seed, intervention, metric));
  }
  std::vector<std::string> labels;
  for (const Cell& cell : plan.cells) labels.push_back(describe(labels_of(plan, cell)));
  EXPECT_EQ(labels, expected);
  EXPECT_THAT(describe(labels_of(plan, plan.cell_at(plan.series[{1}], 1, 0, 2))),
              HasSubstr("level=edge ranking=absolute size=9 seed=7 intervention=patching metric=kl"));
}

TEST_F(Planner, HoldsEachComputationOnce) {
  const Plan plan = plan_of(kSmallJob, {"models=[gpt2, {name: twin, path: gpt2}]", "examples=all",
                                        "seeds=[0, 1]", "circuits=[eap-ig, {name: again, method: eap-ig}]",
                                        "levels=[edge, node]", "interventions=[patching, zero]"});
  EXPECT_EQ(plan.cells.size(), 32);
  EXPECT_EQ(plan.scores.size(), 1);
  EXPECT_EQ(plan.trials.size(),
            2 + 2 * 4);  // two unpatched runs; per intervention empty, full and two levels
}

TEST_F(Planner, GivesEachMethodItsSourceOfScores) {
  const auto origin = [&](const std::string& circuit) {
    const Plan plan = plan_of(kSmallJob, {"circuits=" + circuit, "seeds=8", "levels=node"});
    return plan.scores[plan.scores_of(only_cell(plan)).value()].origin;
  };
  const auto attribution = [&](const std::string& circuit) {
    return std::get<DiscoveredScores>(origin(circuit)).attribution;
  };
  EXPECT_EQ(attribution("eap").method, Attribution::Method::Eap);
  EXPECT_EQ(attribution("eap").steps, 1);
  EXPECT_EQ(attribution("eap-ig").method, Attribution::Method::EapIg);
  EXPECT_EQ(attribution("{method: eap-ig, steps: 3}").steps, 3);
  EXPECT_EQ(attribution("eap-ig-activations").method, Attribution::Method::EapIgActivations);
  EXPECT_EQ(attribution("relp").method, Attribution::Method::Relp);
  EXPECT_EQ(attribution("gim").method, Attribution::Method::Gim);
  EXPECT_EQ(attribution("exact").method, Attribution::Method::Exact);
  EXPECT_EQ(attribution("exact").level, Level::Node);
  EXPECT_TRUE(std::get<DiscoveredScores>(origin("{method: eap, against: mean}")).means);
  EXPECT_FALSE(std::get<DiscoveredScores>(origin("{method: eap, against: zero}")).means);
  EXPECT_EQ(std::get<RandomScores>(origin("random")).seed, 8);
  EXPECT_TRUE(std::holds_alternative<MagnitudeScores>(origin("magnitude")));
}

TEST_F(Planner, TrainsForEachLevelAndWhereItMustForEachSize) {
  const auto trainings = [&](const std::string& circuit) {
    std::vector<TrainingSettings> all;
    const Plan plan = plan_of(kSmallJob, {"circuits=" + circuit, "seeds=8", "levels=[edge, node]",
                                          "sizes=[0, 5, 50%, 100%]", "rankings=[absolute, greedy]"});
    for (const ScoreSource& source : plan.scores) {
      if (source.trained()) all.push_back(source.trained()->settings);
    }
    return all;
  };
  const auto steps = [](int count) { return Field(&TrainingSettings::steps, count); };
  const auto members = [](std::size_t count) { return Field(&TrainingSettings::members, count); };
  const auto tau = [](double value) { return Field(&TrainingSettings::tau, value); };
  EXPECT_THAT(trainings("{method: fit, steps: 3}"), ElementsAre(steps(3), steps(3)));
  EXPECT_THAT(trainings("fit"), Each(Field(&TrainingSettings::seed, 8)));
  EXPECT_THAT(trainings("mattr"), ElementsAre(steps(5000), steps(500)));
  EXPECT_THAT(trainings("edge-pruning"), ElementsAre(members(5), members(131), members(5), members(7)));
  EXPECT_THAT(trainings("{method: acdc, tau: [0.5, 0.25]}"), ElementsAre(tau(0.5), tau(0.25)));
}

TEST_F(Planner, ScoresAControlWithTheCircuitOfEachOtherDataset) {
  write("other.jsonl", as_json_lines(random_pairs({.count = 20, .seed = 1})));
  write("control.jsonl", as_json_lines(random_pairs({.count = 20, .seed = 2})));
  const Plan plan =
      plan_of(kSmallJob, {"datasets=[pairs.jsonl, other.jsonl, {path: control.jsonl, role: control}]"});
  ASSERT_EQ(plan.cells.size(), 4);
  EXPECT_EQ(plan.scores.size(), 2);
  EXPECT_EQ(labels_of(plan, plan.cells[{3}]).circuit, "eap-ig@other");
  EXPECT_EQ(plan.scores_of(plan.cells[{3}]), plan.scores_of(plan.cells[{1}]));
  EXPECT_EQ(plan.evaluated_rows(plan.cells[{3}]).site.dataset, 2);
}

TEST_F(Planner, AddsATrialForEachRandomCircuitAndEachMember) {
  write("circuit.json", R"({"nodes": ["m0", "a1.h2", "m2"]})");
  const Plan plan =
      plan_of(kSmallJob, {"circuits={file: circuit.json, minimality: true, random_circuits: 2}"});
  EXPECT_THAT(plan.extras_of(only_cell(plan)).random, SizeIs(2));
  EXPECT_THAT(plan.extras_of(only_cell(plan)).without, SizeIs(3));
  EXPECT_EQ(plan.trials.size(), 4 + 1 + 2 + 3);
  EXPECT_THAT(trials_of(plan, only_cell(plan)), SizeIs(10));
}

TEST_F(Planner, FindsNoCircuitWithEapUnderKl) {
  for (const std::string circuits : {"circuits=relp", "circuits=gim"})
    EXPECT_EQ(only_cell(plan_of(kSmallJob, {circuits, "datasets.metric=kl"})).state, CellState::NoSignal);
  const Plan plan = plan_of(kSmallJob, {"circuits=eap", "datasets.metric=kl"});
  EXPECT_EQ(only_cell(plan).state, CellState::NoSignal);
  EXPECT_FALSE(only_cell(plan).raw);
  EXPECT_EQ(plan.scores.size(), 0);
}

TEST_F(Planner, KeepsTheRowsThatAProbeFindsCorrect) {
  const Plan first = plan_of(kSmallJob, {"datasets.keep=correct"});
  ASSERT_TRUE(only_cell(first).is_pending());
  EXPECT_THAT(trials_of(first, only_cell(first)), SizeIs(2));  // the discovery rows, and the evaluated rows

  const Plan plan = after_accuracy(first, [](std::size_t row) { return row % 2 == 1 ? 1.0 : 0.0; });
  ASSERT_EQ(only_cell(plan).state, CellState::Ready);
  const Sample& drawn = first.evaluated_rows(only_cell(first));
  const Sample& kept = plan.evaluated_rows(only_cell(plan));
  EXPECT_THAT(kept.rows, ElementsAre(drawn.rows[1], drawn.rows[3]));
  EXPECT_EQ(kept.incorrect, 2);
  EXPECT_EQ(kept.drawn_key, drawn.key);
  EXPECT_THAT(plan.samples[only_cell(plan).discovery.value()].rows, SizeIs(3));

  EXPECT_EQ(only_cell(after_accuracy(first, [](std::size_t) { return 0.0; })).state,
            CellState::NoCorrectRows);
  EXPECT_EQ(only_cell(after_accuracy(first, [](std::size_t) { return std::nan(""); })).state,
            CellState::NotFinite);
}

TEST_F(Planner, KeepsARandomCircuitsListedSizeIfNoDiscoveryRowIsCorrect) {
  const Plan first = plan_of(kSmallJob, {"circuits=random", "sizes=[smallest, 5]", "datasets.keep=correct"});
  const Plan plan = after_probes(first, [&](const Trial& trial) {
    const std::size_t rows = first.samples[first.conditions[trial.condition].sample].rows.size();
    return std::vector(rows, rows == 6 ? 0.0 : 1.0);  // the six discovery rows are wrong
  });
  EXPECT_EQ(plan.cells[{0}].state, CellState::NoCorrectRows);
  EXPECT_EQ(plan.trials[plan.cells[{1}].raw.value()].count(), 5);
}

TEST_F(Planner, SearchesForTheSmallestSizeOnTheDiscoveryRows) {
  // The metric is 1 for the clean run, the full circuit and circuits of at least `least` edges, and else 0.
  const auto searched = [&](std::size_t least) {
    Plan plan = plan_of(kSmallJob, {"sizes=smallest"});
    for (int stage = 0; stage < 5 && only_cell(plan).is_pending(); ++stage) {
      plan = after_probes(plan, [&](const Trial& trial) {
        EXPECT_EQ(plan.conditions[trial.condition].sample, only_cell(plan).discovery);
        return std::vector(
            6, trial.is(Anchor::Clean) || trial.is(Anchor::Full) || trial.count() >= least ? 1.0 : 0.0);
      });
    }
    return plan;
  };
  const Plan plan = searched(37);
  EXPECT_EQ(plan.trials[only_cell(plan).raw.value()].count(), 37);
  EXPECT_EQ(only_cell(searched(1000)).state, CellState::NoSize);
}

TEST_F(Planner, AlwaysAsksForTheRowsOfACellWithNoCircuit) {
  const Plan first =
      plan_of(kSmallJob, {"circuits=eap", "datasets.metric=kl", "datasets.keep=correct", "seeds=[0, 1]"});
  EXPECT_THAT(std::vector(std::from_range, first.cells), Each(Field(&Cell::state, CellState::Pending)));
  const Plan plan = after_accuracy(first, [](std::size_t row) { return row == 0 ? 0.0 : 1.0; });
  EXPECT_EQ(plan.cells[{0}].state, CellState::NoSignal);
  EXPECT_EQ(plan.evaluated_rows(plan.cells[{0}]).incorrect, 1);
  EXPECT_EQ(plan.cells[{1}].state, CellState::Pending);  // the other seed's probes have not run
}

}  // namespace
}  // namespace circuitsweep::testing
