
#include <algorithm>
#include <cmath>
#include <format>

#include "circuit/select.h"
#include "circuit/variants.h"
#include "page/matrix.h"
#include "page/sections.h"
#include "page/stored.h"
#include "page/words.h"
#include "stats/overlap.h"

// The overlap and transfer matrices.
namespace circuitsweep::page {
namespace {

constexpr std::size_t kMaxRebuiltSeeds = 3;

const Columns kCircuitColumns{"model", "dataset", "circuit", "ranking"};

// The overlap of two rows of summary.csv: from the tables within a folder, and from results.h5 between two.
class Overlaps {
 public:
  explicit Overlaps(const Runs& runs)
      : between_seeds_(all_rows(runs, &Run::stability),
                       {"model", "dataset", "circuit", "ranking", "level", "size"}),
        between_circuits_(all_rows(runs, &Run::overlap),
                          {"model_a", "dataset_a", "circuit_a", "ranking_a", "model_b", "dataset_b",
                           "circuit_b", "ranking_b", "level", "size"}) {}

  std::optional<Matrix::Cell> of(const Row& a, const Row& b) {
    if (a.run != b.run) return rebuilt(a, b);
    const std::string first = a.key(kCircuitColumns);
    const std::string second = b.key(kCircuitColumns);
    const std::string size = (a["size"].empty() ? b : a).key({"level", "size"});
    const Row* row =
        &a == &b ? between_seeds_.first(first + size) : between_circuits_.first(first + second + size);
    if (row == nullptr) row = between_circuits_.first(second + first + size);
    if (row == nullptr) return std::nullopt;
    return cell(row->number("jaccard"), row->number("jaccard_chance"), &a == &b);
  }

 private:
  using BySeed = std::map<std::string, MemberSet>;

  static std::optional<Matrix::Cell> cell(double jaccard, double chance, bool outlined) {
    if (std::isnan(jaccard)) return std::nullopt;
    return Matrix::Cell{jaccard, "chance " + decimal(chance), outlined};
  }

  const BySeed& members(const Row& row) {
    const auto [known, added] = members_.try_emplace(&row);
    for (const Row* seed : added ? cells_of(row) : Rows()) {
      const std::optional<StoredCircuit> stored =
          known->second.size() < kMaxRebuiltSeeds ? read_circuit(*seed) : std::nullopt;
      if (!stored) break;
      known->second.emplace((*seed)["seed"],
                            MemberSet(members_of(stored->circuit), stored->circuit.graph().entries()));
    }
    return known->second;
  }

  // Seeds are paired in order.
  std::optional<Matrix::Cell> rebuilt(const Row& a, const Row& b) {
    if (graph_of(a) == nullptr || graph_of(b) == nullptr || *graph_of(a) != *graph_of(b)) return std::nullopt;
    const BySeed& first = members(a);
    const BySeed& second = members(b);
    const auto pairs = static_cast<double>(std::min(first.size(), second.size()));
    if (pairs == 0) return std::nullopt;
    double jaccard = 0;
    double chance = 0;
    for (auto i = first.begin(), j = second.begin(); i != first.end() && j != second.end(); ++i, ++j) {
      const Overlap shared = overlap(i->second, j->second, member_count(*graph_of(a), level_of(a)));
      jaccard += shared.jaccard() / pairs;
      chance += shared.jaccard_by_chance() / pairs;
    }
    return cell(jaccard, chance, false);
  }

  RowIndex between_seeds_;
  RowIndex between_circuits_;
  std::map<const Row*, BySeed> members_;
};

// The fixed circuits, and the others at the size that most of them have: of several, that nearest to 1% of
// the edges or 10% of the nodes.
Rows at_one_size(const Rows& rows) {
  const auto preference = [](const Rows& same) {
    const Row& row = *same.front();
    const double distance =
        std::abs(std::log(size_fraction(row) / (level_of(row) == Level::Edge ? 0.01 : 0.1)));
    return std::tuple(row["size"].empty(), -std::ssize(same), std::isnan(distance) ? 0 : distance);
  };
  const std::vector<Rows> sizes = group_by(rows, {"size"});
  Rows chosen = *std::ranges::min_element(sizes, {}, preference);
  for (const Rows& same : sizes) {
    if ((*same.front())["size"].empty() && same.front() != chosen.front())
      chosen.insert(chosen.end(), same.begin(), same.end());
  }
  return chosen;
}

using Namer = std::string (*)(const Row&);

// Leaves out the circuits that can be compared with nothing.
Matrix overlap_matrix(Rows rows, Overlaps& overlaps, Namer title, Namer label) {
  const Row& lead = *rows.front();
  Matrix matrix{title(lead), std::format("Jaccard index of {}s{}", lead["level"],
                                         lead["size"].empty() ? "" : ", at size " + lead["size"])};
  const Rows drawn(rows.begin(), rows.begin() + std::min<std::ptrdiff_t>(std::ssize(rows), kMaxMatrixSide));
  std::erase_if(rows, [&](const Row* a) {
    return std::ranges::count(drawn, a) > 0 &&
           std::ranges::none_of(drawn, [&](const Row* b) { return overlaps.of(*a, *b).has_value(); });
  });
  const std::size_t side = std::min(rows.size(), kMaxMatrixSide);
  for (const Row* row : rows) matrix.rows.push_back(label(*row));
  matrix.columns = matrix.rows;
  for (std::size_t i = 0; i < side; ++i) {
    for (std::size_t j = 0; j <= i; ++j) {
      if (const auto cell = overlaps.of(*rows[i], *rows[j]))
        matrix.cells[{i, j}] = matrix.cells[{j, i}] = *cell;
    }
  }
  return matrix;
}

// One row for each size of each circuit, under whichever test comes first.
Rows distinct_circuits(const std::vector<Task>& tasks) {
  Rows rows;
  std::set<std::string> seen;
  for (const Task& task : tasks) {
    for (const Series& series : task.series) {
      for (const Claim& claim : series.claims) {
        const bool added =
            seen.insert(claim.row().key({"model", "dataset", "circuit", "ranking", "level", "size"})).second;
        if (added && !task.control && !is_searched(claim.row())) rows.push_back(&claim.row());
      }
    }
  }
  return rows;
}

std::size_t place_in(std::vector<std::string>& labels, const std::string& label) {
  const std::size_t place = std::ranges::find(labels, label) - labels.begin();
  if (place == labels.size()) labels.push_back(label);
  return place;
}

// `featured` finds a circuit's featured row of summary.csv.
Matrix transfer_matrix(const Rows& rows, const RowIndex& featured) {
  const Row& lead = *rows.front();
  Matrix matrix{"Transfer: score on the column's task",
                std::format("{}, {} level", lead["intervention"], lead["level"])};
  const auto differ = [&](const char* here, const char* home) {
    return std::ranges::any_of(
        rows, [&](const Row* row) { return (*row)[here] != lead[here] || (*row)[home] != lead[here]; });
  };
  const bool models = differ("model", "found_model");
  const bool metrics = differ("metric", "found_metric");
  const auto task = [&](const Row& row, const std::string& prefix) {
    return (models ? row[prefix + "model"] + " · " : "") + row[prefix + "dataset"];
  };
  const auto put = [&](std::size_t place, const Row& row, const std::string& prefix, const Estimate& score) {
    if (std::isnan(score.value)) return;
    const std::string column = task(row, prefix) + (metrics ? " · " + row[prefix + "metric"] : "") +
                               (prefix.empty() && row["role"] == "control" ? " (control)" : "");
    matrix.cells[{place, place_in(matrix.columns, column)}] = {score.value, interval(score, 2),
                                                               !prefix.empty()};
  };
  if (!models) matrix.subtitle += ", " + lead["model"];
  for (const Rows& circuit : group_by(rows, {"found_model", "found_dataset", "circuit", "ranking"})) {
    const Row* home =
        featured.first(circuit.front()->key({"found_model", "found_dataset", "circuit", "ranking", "level"}));
    const std::string size = (home != nullptr ? *home : *circuit.back())["size"];
    for (const Row* row : circuit) {
      if ((*row)["size"] != size) continue;
      const std::size_t place =
          place_in(matrix.rows, circuit_title(*row) + ", found on " + task(*row, "found_"));
      put(place, *row, "found_", row->estimate("home_score"));
      put(place, *row, "", row->estimate("score"));
    }
  }
  return matrix;
}

}  // namespace

void add_overlap(Document& document, const Runs& runs, const std::vector<Task>& tasks) {
  const Rows circuits = distinct_circuits(tasks);
  Overlaps overlaps(runs);
  std::vector<Matrix> matrices;
  const auto add = [&](Columns fixed, Namer title, Namer label, std::size_t least_cells) {
    for (const Rows& rows : group_by(circuits, fixed)) {
      Matrix matrix = overlap_matrix(at_one_size(rows), overlaps, title, label);
      const auto apart =
          std::ranges::count_if(matrix.cells, [](const auto& it) { return !it.second.outlined; });
      if (!matrix.cells.empty() && std::cmp_greater_equal(apart, least_cells))
        matrices.push_back(std::move(matrix));
    }
  };
  add({"model", "dataset", "level"}, task_name, method_name, 0);
  add({"circuit", "ranking", "level"}, method_name, task_name, 1);  // its diagonal alone would be nothing new
  if (matrices.empty()) return;
  document.emplace_back(Heading{2, "Overlap"});
  document.emplace_back(Paragraph{
      "The share of two circuits' members that both hold, as a mean over seeds, beside what uniformly drawn "
      "sets would share. The outlined diagonal compares one circuit's seeds with each other: it is the "
      "stability of the method. A blank was not compared, or both circuits are empty."});
  add_matrices(document, matrices, "overlap.csv");
}

void add_transfer(Document& document, const Runs& runs, const std::vector<Task>& tasks) {
  Rows featured;
  for (const Task& task : tasks) {
    for (const Series& series : task.series) featured.push_back(&series.claim().row());
  }
  const RowIndex index(featured, {"model", "dataset", "circuit", "ranking", "level"});
  std::vector<Matrix> matrices;
  for (const Rows& rows : group_by(all_rows(runs, &Run::transfer), {"level", "intervention"})) {
    Matrix matrix = transfer_matrix(rows, index);
    if (!matrix.cells.empty()) matrices.push_back(std::move(matrix));
  }
  if (matrices.empty()) return;
  document.emplace_back(Heading{2, "Transfer"});
  document.emplace_back(Paragraph{
      "Each row is a circuit, at the size of its verdict, and each cell its score with the 95% interval. The "
      "outlined cell is where it was found. On a control task, a specific circuit scores low."});
  add_matrices(document, matrices, "transfer.csv");
}

}  // namespace circuitsweep::page
