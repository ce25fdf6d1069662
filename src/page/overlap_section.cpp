#include <algorithm>
#include <cmath>
#include <format>
#include <ranges>

#include "circuit/variants.h"
#include "page/matrix.h"
#include "page/numbers.h"
#include "page/results_file.h"
#include "page/sections.h"
#include "stats/overlap.h"

// The matrices of the overlap between circuits.
namespace circuitsweep::page {
namespace {

constexpr std::size_t kMaxRebuiltSeeds = 3;

std::string side_key(const auto& side) {
  return key_from(side.model, side.dataset, side.circuit, side.ranking);
}
std::string size_key(const auto& row) { return key_from(row.level, row.size); }

std::optional<Matrix::Cell> cell_of(double jaccard, double by_chance, bool between_seeds = false) {
  if (std::isnan(jaccard)) return std::nullopt;
  return Matrix::Cell{.value = jaccard, .note = "chance " + decimal(by_chance), .outlined = between_seeds};
}

// Gives the overlap of the circuits of two rows. Within a folder it comes from the tables, and between two
// folders it is computed from results.h5.
class Overlaps {
 public:
  explicit Overlaps(const Runs& runs)
      : between_seeds_(all_rows<StabilityRow>(runs),
                       [](const auto& row) { return side_key(row) + size_key(row); }),
        between_circuits_(all_rows<OverlapRow>(runs),
                          [](const auto& row) { return side_key(row.a) + side_key(row.b) + size_key(row); }) {
  }

  // A row's overlap with itself is that between its seeds.
  std::optional<Matrix::Cell> of(const Row& a, const Row& b) {
    if (a.run != b.run) return between_folders(a, b);
    const std::string size = size_key(a.size.empty() ? b : a);
    if (&a == &b) {
      const StabilityRow* row = between_seeds_.first(side_key(a) + size);
      return row == nullptr ? std::nullopt : cell_of(row->similarity.jaccard, row->jaccard_chance, true);
    }
    const OverlapRow* row = between_circuits_.first(side_key(a) + side_key(b) + size);
    if (row == nullptr) row = between_circuits_.first(side_key(b) + side_key(a) + size);
    return row == nullptr ? std::nullopt : cell_of(row->similarity.jaccard, row->jaccard_chance);
  }

 private:
  using MembersBySeed = std::map<std::string, MemberSet>;

  const MembersBySeed& members(const Row& row) {
    const auto [known, added] = members_.try_emplace(&row);
    if (!added) return known->second;
    for (const SweepRow* cell : cells_of(row) | std::views::take(kMaxRebuiltSeeds)) {
      const std::optional<StoredCircuit> stored = read_circuit(row, *cell);
      if (!stored) break;
      const std::size_t bound = row.level == Level::Neuron ? row.graph().neurons() : row.graph().entries();
      known->second.emplace(field_text(cell->seed), MemberSet(members_of(stored->circuit), bound));
    }
    return known->second;
  }

  // The folders may have different seeds, which are paired in the order of their text.
  std::optional<Matrix::Cell> between_folders(const Row& a, const Row& b) {
    if (a.graph() != b.graph() || member_count(a.graph(), a.level) != member_count(b.graph(), b.level))
      return std::nullopt;
    const auto pairs = std::views::zip(members(a) | std::views::values, members(b) | std::views::values);
    if (pairs.empty()) return std::nullopt;
    double jaccard = 0;
    double by_chance = 0;
    for (const auto& [first, second] : pairs) {
      const Overlap shared = overlap(first, second, member_count(a.graph(), a.level));
      jaccard += shared.jaccard() / static_cast<double>(pairs.size());
      by_chance += shared.jaccard_by_chance() / static_cast<double>(pairs.size());
    }
    return cell_of(jaccard, by_chance);
  }

  RowIndex<StabilityRow> between_seeds_;
  RowIndex<OverlapRow> between_circuits_;
  std::map<const Row*, MembersBySeed> members_;
};

// Keeps the file circuits, and the ranked circuits at the size that most of them have. Among equally common
// sizes, it takes the nearest to 1% of the edges or neurons, or to 10% of the nodes.
Rows at_one_size(const Rows& rows) {
  const auto preference = [](const Rows& same) {
    const Row& row = *same.front();
    const double distance = std::abs(std::log(row.size_fraction() / (row.level == Level::Node ? 0.1 : 0.01)));
    return std::tuple(row.size.empty(), -std::ssize(same), std::isnan(distance) ? 0 : distance);
  };
  const std::vector<Rows> sizes = group_by(rows, &Row::size);
  Rows chosen = *std::ranges::min_element(sizes, {}, preference);
  for (const Rows& same : sizes) {
    if (same.front()->size.empty() && same.front() != chosen.front()) chosen.append_range(same);
  }
  return chosen;
}

// `title` names what the circuits have in common, and `label` what tells them apart. Circuits that can be
// compared with nothing are left out.
Matrix overlap_matrix(Rows rows, Overlaps& overlaps, const auto& title, const auto& label) {
  const Row& lead = *rows.front();
  Matrix matrix{.title = title(lead),
                .subtitle = std::format("Jaccard index of {}s{}", field_text(lead.level),
                                        lead.size.empty() ? "" : ", at size " + lead.size)};
  const auto drawn = rows | std::views::take(kMaxMatrixSide) | std::ranges::to<Rows>();
  std::erase_if(rows, [&](const Row* a) {
    return std::ranges::contains(drawn, a) &&
           std::ranges::none_of(drawn, [&](const Row* b) { return overlaps.of(*a, *b).has_value(); });
  });
  for (const Row* row : rows) matrix.rows.push_back(label(*row));
  matrix.columns = matrix.rows;
  for (std::size_t i = 0; i < std::min(rows.size(), kMaxMatrixSide); ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      if (const auto cell = overlaps.of(*rows[i], *rows[j]))
        matrix.cells[{i, j}] = matrix.cells[{j, i}] = *cell;
    }
  }
  return matrix;
}

// One row for each size of each circuit, under whichever test and metric come first.
Rows distinct_circuits(const std::vector<Experiment>& experiments) {
  Rows rows;
  std::set<std::string> seen;
  for (const Claim& claim : all_claims(experiments)) {
    const Row& row = claim.row();
    const bool added = seen.insert(side_key(row) + size_key(row)).second;
    if (added && !row.is_on_control() && !is_searched(row)) rows.push_back(&row);
  }
  return rows;
}

}  // namespace

void add_overlap(Document& document, const Runs& runs, const std::vector<Experiment>& experiments) {
  const Rows circuits = distinct_circuits(experiments);
  Overlaps overlaps(runs);
  std::vector<Matrix> matrices;
  for (const Rows& rows : group_by(circuits, &Row::model, &Row::dataset, &Row::level)) {
    Matrix matrix = overlap_matrix(at_one_size(rows), overlaps, task_name, method_name);
    if (!matrix.cells.empty()) matrices.push_back(std::move(matrix));
  }
  for (const Rows& rows : group_by(circuits, &Row::circuit, &Row::ranking, &Row::level)) {
    Matrix matrix = overlap_matrix(at_one_size(rows), overlaps, method_name, task_name);
    // The matrices between methods already show the diagonal, so a matrix between tasks must have more.
    if (!std::ranges::all_of(matrix.cells | std::views::values, &Matrix::Cell::outlined))
      matrices.push_back(std::move(matrix));
  }
  if (matrices.empty()) return;
  append(document, Heading{2, "Overlap"},
         Paragraph{
             "The share of two circuits' members that both hold, as a mean over seeds, beside what uniformly "
             "drawn sets would share. The outlined diagonal compares one circuit's seeds with each other: it "
             "is the stability of the method. A blank was not compared, or both circuits are empty."});
  add_matrices(document, matrices, OverlapRow::kFile);
}

}  // namespace circuitsweep::page
