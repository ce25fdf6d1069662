#include "page/maps.h"

#include <gmock/gmock.h>

#include "page/sections.h"
#include "support/support.h"

namespace circuitsweep::page {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// A run whose maps.csv is filled a row at a time.
class Mapping : public ::testing::Test {
 protected:
  Mapping() { runs_.front().graphs = {{"m", {80, 64}}, {"n", {2, 2}}}; }

  // The result is valid until the next row is added.
  MapRow& add(Map map, int layer, int head, MapPosition position, double score) {
    MapRow& row = runs_.front().rows<MapRow>().emplace_back();
    static_cast<MapLabels&>(row) = {.model = "m", .dataset = "d", .map = map, .layer = layer};
    if (traits(map).by_head) row.head = head;
    if (traits(map).by_position) row.position = std::move(position);
    row.score = {score, score - 0.1, score + 0.1};
    row.status = kOkStatus;
    return row;
  }

  Document document() const {
    Document document{Heading{1, "title"}};
    add_maps(document, runs_);
    return document;
  }

  Runs runs_ = Runs(1);
};

TEST_F(Mapping, AveragesOverSeedsAndCountsAnAbsentPositionAsUnpatched) {
  add(Map::Mlp, 0, 0, "subject", 0.1).token = "' =";
  add(Map::Mlp, 0, 0, -1, 0.2).token = " is";
  for (const auto& [position, score] :
       {std::pair<MapPosition, double>("subject", 0.1), {-1, 0.6}, {-2, -0.5}}) {
    MapRow& row = add(Map::Mlp, 0, 0, position, score);
    row.seed = 1;
    row.token = position == MapPosition("subject") ? "' =" : "\n";
  }
  const MeanMap map = mean_maps(runs_).at(0);
  EXPECT_EQ(map.positions.front().label, "−2");
  EXPECT_EQ(map.positions.back().label, "subject");
  EXPECT_THAT(to_html(document()), AllOf(HasSubstr("layer 0, position −1 “is…”: 0.400 (0.100 to 0.700)"),
                                         HasSubstr("layer 0, position −2 “↵”: −0.250 (−0.600 to 0.000)"),
                                         HasSubstr("position subject “=”: 0.100 (0.000 to 0.200)")));
}

TEST_F(Mapping, KeepsTokensAsTextAndSaysWhyACellHasNoScore) {
  add(Map::Residual, 0, 0, "<b>", 0.5).token = "</text><i>";
  add(Map::Residual, 1, 0, "<b>", kNoValue).status = "failed: overflow";
  EXPECT_THAT(to_html(document()), AllOf(Not(HasSubstr("<i>")), Not(HasSubstr("<b>")), Not(HasSubstr("nan")),
                                         HasSubstr("m, in 1 cell: failed: overflow.")));
  EXPECT_THAT(to_markdown(document()),
              AllOf(HasSubstr(R"(\</text\>\<i\>)"), HasSubstr("0.500 (0.400 to 0.600)")));
}

TEST_F(Mapping, SharesAScaleBetweenModelsUnlessOnePassesTheScoreOne) {
  add(Map::Heads, 0, 0, -1, 0.55);
  add(Map::Heads, 0, 0, -1, 0.01).model = "n";
  const auto second_figure = [&] {
    const std::string html = to_html(document());
    return html.substr(html.rfind("<svg"));
  };
  EXPECT_THAT(second_figure(), HasSubstr(">−0.60</text>"));
  runs_.front().rows<MapRow>().front().score.value = 50;
  EXPECT_THAT(second_figure(), HasSubstr(">−1.0</text>"));
}

TEST_F(Mapping, DrawsTheStrongestPositionsOfALargeMap) {
  for (int position = -200; position < 0; ++position) {
    for (int layer = 0; layer < 80; ++layer) {
      add(Map::Residual, layer, 0, position, position == -150 ? 0.9 : 0.3);
      if (position >= -5) add(Map::HeadsByPosition, layer, 63, position, position == -4 ? 0.9 : 0.3);
    }
  }
  const std::string html = to_html(document());
  EXPECT_THAT(html, AllOf(HasSubstr("48 of the 200 positions"), HasSubstr(">−150</text>"),
                          HasSubstr("2 of the 5 positions"), HasSubstr("head 63, position −4: 0.900")));
  EXPECT_LT(html.size(), 500'000);
}

TEST_F(Mapping, RefusesARowThatIsNoCellOfItsModel) {
  add(Map::Heads, 0, 0, -1, 0.5);
  add(Map::Heads, 80, 0, -1, 0.5);
  EXPECT_THAT(testing::input_error([&] { document(); }), HasSubstr("maps.csv: row 2 is no cell"));
}

}  // namespace
}  // namespace circuitsweep::page
