#include "results/results.h"

#include <bit>

#include "circuit/variants.h"
#include "plan/planning.h"
#include "results/cell_records.h"
#include "results/circuits.h"
#include "results/progress.h"
#include "results/stages.h"

namespace circuitsweep::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(PartialSums, AreStoredAsTheirValuesAndThenTheirRows) {
  const std::vector<std::int64_t> stored = PartialSum{.rows = {2, 0}, .values = {1, 2, 3, -4}}.encode();
  EXPECT_THAT(stored, ElementsAre(1, 2, 3, -4, 2, 0));
  std::vector<std::int64_t> table(6, 10);
  PartialSum::decode(stored, 2).add_to(table);
  PartialSum::decode({}, 2).add_to(table);
  EXPECT_THAT(table, ElementsAre(13, 6, 10, 10, 11, 12));
}

TEST(PartialSums, OfTwoBlocksMakeABatchsTable) {
  const std::vector<Measured> first{{.values = {0.5, -1}, .nodes = 3, .edges = 7},
                                    {.values = {2, 4}, .nodes = 1, .edges = 9}};
  const std::vector<Measured> second{{.values = {0.25}}, {.values = {8}}};
  PartialSum with_counts = encode_examples(first, std::array{2UZ, 0UZ});
  append_counts(with_counts, first, 3);
  std::vector<std::int64_t> table(10);
  with_counts.add_to(table);
  encode_examples(second, std::array{1UZ}).add_to(table);

  const auto bits = [](double value) { return std::bit_cast<std::int64_t>(value); };
  EXPECT_THAT(table, ElementsAre(bits(-1), bits(4), bits(0.25), bits(8), bits(0.5), bits(2), 3, 1, 7, 9));
  const Measured column = decode_column(table, 2, 1);
  EXPECT_THAT(column.values, ElementsAre(4, 8, 2));
  EXPECT_EQ(column.nodes, 1);
  EXPECT_EQ(column.edges, 9);
}

// An output folder whose results are made up, so that no engine runs.
class Folder : public Planning {
 protected:
  Plan plan_with(const Settings& settings = {}) const {
    return plan_of(
        R"({models: gpt2, datasets: {name: p, path: pairs.jsonl}, circuits: {name: c, method: random},
                       sizes: 5, examples: {discover: 6, evaluate: 6}})",
        settings);
  }

  // Stores each trial that the cells need next. Its metric is 1 for the clean run, the full circuit and
  // circuits of at least 37 members, and else 0.
  void run_stage(const Plan& plan) const {
    record_cells(plan, out_);
    for (const Cell& cell : plan.cells) {
      for (const Index<Trial> index : trials_of(plan, cell)) {
        const Trial& trial = plan.trials[index];
        const double value = trial.is(Anchor::Clean) || trial.is(Anchor::Full) || trial.count() >= 37 ? 1 : 0;
        const std::size_t rows = plan.samples[plan.conditions[trial.condition].sample].rows.size();
        write_record(StorePaths(out_).values / trial.key,
                     {.words = {trial.key},
                      .values = std::vector(rows + kCountRows, std::bit_cast<std::int64_t>(value))});
      }
    }
  }

  std::string refusal(const Settings& settings) const {
    const Plan plan = plan_with(settings);
    return input_error([&] { check_stored_cells(plan, Results(plan, out_), out_); });
  }

  const std::filesystem::path& out() const { return out_; }

 private:
  std::filesystem::path out_ = path("out");
  FolderLock lock_{out_};
};

TEST_F(Folder, SaysWhichInputsOfAStoredCellChanged) {
  write("other.jsonl", as_json_lines(random_pairs({.count = 20, .seed = 1})));
  run_stage(plan_with());
  EXPECT_EQ(refusal({}), "no error");
  EXPECT_THAT(
      refusal({"dtype=bfloat16"}),
      HasSubstr("size=5 seed=0 intervention=patching metric=logit_diff, computed from other weights"));
  EXPECT_THAT(refusal({"datasets.path=other.jsonl"}), HasSubstr("other rows or tokens"));
  EXPECT_THAT(refusal({"circuits.method=magnitude"}), HasSubstr("another circuit"));
}

TEST_F(Folder, AcceptsOtherCellsAndMoreMetrics) {
  run_stage(plan_with());
  EXPECT_EQ(refusal({"dtype=bfloat16", "models.name=half"}), "no error");
  EXPECT_EQ(refusal({"datasets.metrics=[kl, logit_diff]"}), "no error");
  run_stage(plan_with({"seeds=1"}));
  EXPECT_THAT(refusal({"dtype=bfloat16"}), HasSubstr("seed=0"));  // the first job's record is still there
}

TEST_F(Folder, ProtectsOnlyCellsWhoseResultsItHolds) {
  record_cells(plan_with(), out());
  EXPECT_EQ(refusal({"dtype=bfloat16"}), "no error");
  run_stage(plan_with({"dtype=bfloat16"}));
  EXPECT_THAT(refusal({}), HasSubstr("dtype"));
}

TEST_F(Folder, ChecksAPendingCellByItsDrawnRows) {
  Plan plan = plan_with({"datasets.keep=correct"});
  run_stage(plan);
  settle(plan, out());
  run_stage(plan);
  EXPECT_EQ(refusal({"datasets.keep=correct"}), "no error");
  EXPECT_THAT(refusal({"datasets.keep=correct", "examples.evaluate=7"}), HasSubstr("other rows"));
}

TEST_F(Folder, SettlesAPlanAsFarAsItsStagesHaveRun) {
  const Settings staged{"datasets.keep=correct", "sizes=[5, smallest]"};
  Plan plan = plan_with(staged);
  EXPECT_FALSE(replan(plan, new_probe_values(plan, out())));
  std::vector<std::size_t> pending;
  while (pending.emplace_back(count_pending(plan, all_cells(plan))) > 0) {
    EXPECT_FALSE(Results(plan, out()).has_cell(plan.cells[{1}]));
    run_stage(plan);
    ASSERT_TRUE(replan(plan, new_probe_values(plan, out())));
  }
  // The rows come first. The search then tries powers of 4, the range 16 to 64, and the range 34 to 40.
  EXPECT_THAT(pending, ElementsAre(2, 1, 1, 1, 0));

  Plan fresh = plan_with(staged);
  settle(fresh, out());
  EXPECT_EQ(fresh.main_trial(fresh.cells[{1}]).count(), 37);
  EXPECT_EQ(Results(fresh, out()).count_stored(all_cells(fresh)), 1);  // the size 37 has yet to be evaluated
}

TEST_F(Folder, TurnsEachKindOfTrialIntoItsCircuit) {
  const Plan plan = plan_with({"levels=node", "circuits.minimality=true", "random_circuits=1"});
  const Cell& cell = plan.cells[{0}];
  const auto members = [&](Index<Trial> trial) {
    return members_of(Results(plan, out()).circuit(plan.trials[trial]));
  };
  std::vector<std::uint32_t> best =
      rank(random_scores(plan.graph(0), 0), Level::Node, Ranking::Absolute).members;
  best.resize(5);
  std::ranges::sort(best);
  EXPECT_EQ(members(cell.raw.value()), best);
  EXPECT_THAT(members(plan.extras_of(cell).random.at(0)),
              ::testing::AllOf(::testing::SizeIs(5), ::testing::Ne(best)));
  best.erase(best.begin() + 2);
  EXPECT_EQ(members(plan.extras_of(cell).without.at(2)), best);
  EXPECT_EQ(members(plan.anchors[cell.anchors].empty).size(), 0);
  EXPECT_EQ(members(plan.anchors[cell.anchors].full).size(), plan.graph(0).edges());
}

TEST_F(Folder, StoresARunsStateByName) {
  write_progress(out(), {.plan = "p", .shard = {.index = 1, .count = 2}, .state = RunState::Stopped});
  EXPECT_THAT(read_record(StorePaths(out()).progress / "1").value().words.at(0),
              HasSubstr(R"("state":"stopped")"));
  EXPECT_EQ(read_progress(out()).at(0).state, RunState::Stopped);
}

}  // namespace
}  // namespace circuitsweep::testing
