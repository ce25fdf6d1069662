#include "tables/rows.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <set>

#include "support/support.h"
#include "tables/compare.h"
#include "tables/csv.h"

namespace circuitsweep::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

struct Forgetful : VariantLabels {
  Estimate gap;
  std::optional<bool> forgotten;

  constexpr void columns(this auto& row, auto&& column) {
    row.VariantLabels::columns(column);
    estimate_columns(column, "gap", row.gap);
  }
};
static_assert(count_fields<Forgetful>() == 6 && !kHasEveryColumn<Forgetful>);

template <class Row>
class EveryRow : public ::testing::Test {};
using RowTypes = ::testing::Types<SweepRow, SummaryRow, CurveRow, BaselineRow, MinimalityRow, DifferenceRow,
                                  StabilityRow, OverlapRow, TransferRow>;
TYPED_TEST_SUITE(EveryRow, RowTypes);

TYPED_TEST(EveryRow, HasOneNameForEachFieldAndReadsBackWhatItWrote) {
  TypeParam row;
  std::set<std::string> names;
  std::set<const void*> fields;
  row.columns([&]<class T>(std::string_view name, T& field) {
    names.emplace(name);
    fields.insert(&field);
    if constexpr (std::is_arithmetic_v<T>) field = static_cast<T>(names.size());
    if constexpr (std::same_as<T, std::string>) field = std::format("a \"{}\",\n", name);
  });
  EXPECT_EQ(names.size(), count_fields<TypeParam>());
  EXPECT_EQ(fields.size(), count_fields<TypeParam>());

  CsvText<TypeParam> table;
  table.add(row);
  table.add(TypeParam());
  const TemporaryFolder folder;
  folder.write(std::string(TypeParam::kFile), table.text);
  const std::vector<TypeParam> rows = read_rows<TypeParam>(folder.path());
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(fields_of(rows[0]), fields_of(row));
  EXPECT_EQ(fields_of(rows[1]), fields_of(TypeParam()));
}

TEST(Rows, AreWrittenWithNineDigitsAndWithoutFormulas) {
  MinimalityRow row;
  row.model = "=m";
  row.dataset = "a;b";
  row.circuit = "c";
  row.level = Level::Node;
  row.seed = 18'446'744'073'709'551'615U;
  row.metric = Metric::Kl;
  row.member = "a0.h1";
  row.drop = {-2.0 / 3, -std::numeric_limits<double>::infinity(), -0.0};
  row.needed = false;
  CsvText<MinimalityRow> table;
  table.add(row);
  EXPECT_EQ(table.text,
            "model,dataset,circuit,level,ranking,size,seed,intervention,metric,"
            "member,score,drop,drop_low,drop_high,needed\n"
            "'=m,\"a;b\",c,node,,,18446744073709551615,patching,kl,a0.h1,,-0.666666667,-inf,0,no\n");
  EXPECT_EQ(
      describe(row),
      "model==m dataset=a;b circuit=c level=node seed=18446744073709551615 intervention=patching metric=kl");
}

TEST(Rows, AreReadByNameAndAFaultNamesItsFileRowAndColumn) {
  const TemporaryFolder folder;
  const auto read = [&](const std::string& last_columns, const std::string& last_fields) {
    folder.write(
        "curves.csv",
        std::format("cmd,cmd_low,cmd_high,later,model,dataset,circuit,level,seed,intervention,metric,"
                    "sizes,cpr_low,cpr_high,{}\n"
                    "0.25,,inf,x,m,d,c,edge,mean,zero,accuracy,3,0,1,greedy,0.5\n"
                    "0.25,,inf,x,m,d,c,edge,mean,zero,accuracy,3,0,1,{}\n",
                    last_columns, last_fields));
    return read_rows<CurveRow>(folder.path());
  };
  const std::vector<CurveRow> rows = read("ranking,cpr", ",");
  EXPECT_EQ(rows.at(0).ranking, Ranking::Greedy);
  EXPECT_EQ(rows[0].intervention.fill, Fill::Zero);
  EXPECT_EQ(rows[0].metric, Metric::Accuracy);
  EXPECT_EQ(rows[0].cmd.value, 0.25);
  EXPECT_EQ(rows[0].cpr.value, 0.5);
  EXPECT_TRUE(std::isnan(rows[0].cmd.low) && std::isinf(rows[0].cmd.high));
  EXPECT_TRUE(!rows.at(1).ranking && std::isnan(rows[1].cpr.value));

  const auto fails_with = [](const char* start, const char* end) {
    return ThrowsMessage<InputError>(AllOf(HasSubstr(start), HasSubstr(end)));
  };
  EXPECT_TRUE(std::isnan(read("ranking,area", ",").at(0).cpr.value));
  EXPECT_THAT([&] { read("order,cpr", ","); }, fails_with("curves.csv: has no column", "`ranking`"));
  EXPECT_THAT([&] { read("ranking,cpr", ",1x"); },
              fails_with("curves.csv: row 2", "`cpr`, which is no number"));
  EXPECT_THAT([&] { read("ranking,cpr", "best,1"); }, fails_with("curves.csv: row 2", "under `ranking`"));
}

TEST(Rows, NeedOnlyTheMainTablesWithTheirLabelsScoreAndVerdict) {
  const TemporaryFolder folder;
  EXPECT_TRUE(read_rows<OverlapRow>(folder.path()).empty());
  EXPECT_THROW(read_rows<SummaryRow>(folder.path()), InputError);
  const auto read = [&](std::string_view last_column) {
    folder.write("summary.csv",
                 std::format("model,dataset,circuit,level,ranking,size,intervention,metric,verdict,{}\n"
                             "m,d,c,edge,,,zero,kl,met,0.5\n",
                             last_column));
    return read_rows<SummaryRow>(folder.path());
  };
  EXPECT_EQ(read("score").at(0).score.value, 0.5);
  EXPECT_THAT([&] { read("raw"); }, ThrowsMessage<InputError>(HasSubstr("has no column `score`")));
}

TEST(Compare, MatchesCellsByTheirLabelsAndNumbersWithinTheTolerance) {
  const auto table = [](std::initializer_list<std::pair<std::uint64_t, double>> seeds_and_raws) {
    std::vector<Fields> lines{column_names<SweepRow>()};
    for (const auto& [seed, raw] : seeds_and_raws) {
      SweepRow row;
      row.seed = seed;
      row.raw = raw;
      lines.push_back(fields_of(row));
    }
    return lines;
  };
  EXPECT_THAT(differing_cells(table({{0, 100}, {1, 1}, {2, 1}}), table({{3, 1}, {1, 1.5}, {0, 100.5}}), 0.01),
              ElementsAre("level=edge seed=1 intervention=patching metric=logit_diff: raw '1' against '1.5'",
                          "level=edge seed=2 intervention=patching metric=logit_diff: only in the first",
                          "level=edge seed=3 intervention=patching metric=logit_diff: only in the second"));
  EXPECT_THROW(differing_cells({{"model", "raw"}}, table({}), 0), InputError);
}

}  // namespace
}  // namespace circuitsweep::testing
