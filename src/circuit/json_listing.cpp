#include "circuit/listing.h"

#include <algorithm>
#include <format>
#include <string_view>
#include <utility>

#include "base/json.h"
#include "base/named.h"
#include "base/python_json.h"
#include "base/text.h"
#include "circuit/names.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

[[noreturn]] void refuse_json(std::string_view cause) { throw InputError(std::string(cause)); }

// Fills a Listing from the parser's events, given the innermost open object or list and the latest key.
class ListingBuilder final : public Json::json_sax_t {
 public:
  explicit ListingBuilder(std::size_t most_items) : most_items_(most_items) {}
  Listing take() { return std::move(listing_); }

  bool null() override { return value(nullptr); }
  bool boolean(bool flag) override { return value(flag); }
  bool number_integer(number_integer_t number) override { return value(number); }
  bool number_unsigned(number_unsigned_t number) override { return value(number); }
  bool number_float(number_float_t number, const string_t&) override { return value(number); }
  bool string(string_t& text) override { return value(text); }
  bool binary(binary_t&) override { return false; }
  bool start_object(std::size_t) override { return open(Json::value_t::object); }
  bool start_array(std::size_t) override { return open(Json::value_t::array); }
  bool end_array() override { return end_object(); }
  bool end_object() override {
    open_.pop_back();
    return true;
  }

  bool key(string_t& name) override {
    key_ = name;
    if (open_.back() == Inside::Document) start_section();
    if (open_.back() == Inside::Item && name.starts_with("neurons"))
      refuse_json(
          std::format("{} has {}: {}", quote(section_->items.back().name), quote(name), kOutputDimensions));
    return true;
  }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    refuse_json(syntax_fault(error));
  }

 private:
  enum class Inside {
    Document,  // the outermost object
    Cfg,       // "cfg": {...}
    Section,   // "nodes", "edges", "neurons" or "node_scores", which is laid out as `section_->form` says
    Item,      // "m0": {...}, within a section
    Layers,    // "neuron_scores": [...]
    Layer,     // one list of numbers within that
    Ignored,   // any other object or list
  };
  using enum Listing::Form;

  void start_section() {
    section_key_ = key_;
    section_ = key_ == "nodes" || key_ == "node_scores" ? &listing_.nodes
               : key_ == "edges"                        ? &listing_.edges
               : key_ == "neurons"                      ? &listing_.neurons
                                                        : nullptr;
    if (section_ ? section_->form != Absent : in_neuron_scores() && !listing_.neuron_scores.empty())
      refuse_json(std::format("{} is given twice", quote(key_)));
    if (!section_ && !in_neuron_scores() && key_ != "cfg" && key_ != "level" && listing_.other_key.empty())
      listing_.other_key = key_;
  }

  bool in_neuron_scores() const { return section_key_ == "neuron_scores"; }

  bool open(Json::value_t type) {
    open_.push_back(enter(type));
    if (open_.size() > kMaxJsonDepth)
      refuse_json(std::format("nested deeper than the limit of {}", kMaxJsonDepth));
    return true;
  }

  // Decides what a new object or list is.
  Inside enter(Json::value_t type) {
    const bool is_object = type == Json::value_t::object;
    if (open_.empty() && !is_object) refuse_layout();
    if (open_.empty()) return Inside::Document;
    if (in_neuron_scores()) {
      if (is_object || open_.back() == Inside::Layer) refuse_layout();
      if (open_.back() == Inside::Document) return Inside::Layers;
      count_neuron_value();
      listing_.neuron_scores.emplace_back();
      return Inside::Layer;
    }
    if (open_.back() == Inside::Section) {
      if (!is_object || section_->form != Attributes) refuse_layout();
      add({.name = key_});
      return Inside::Item;
    }
    if (open_.back() != Inside::Document) return Inside::Ignored;
    if (!section_) return is_object && key_ == "cfg" ? Inside::Cfg : Inside::Ignored;
    if (key_ == (is_object ? "neurons" : "node_scores")) refuse_layout();
    section_->form = key_ == "node_scores" ? NodeScores : is_object ? Attributes : Names;
    return Inside::Section;
  }

  bool value(const Json& scalar) {
    if (open_.empty()) refuse_layout();
    switch (open_.back()) {
      case Inside::Document:
        if (section_ || in_neuron_scores()) refuse_layout();
        if (key_ == "level" && scalar.is_string()) listing_.level = scalar.get<std::string>();
        break;
      case Inside::Cfg:
        if (std::ranges::contains(kCfgKeys, key_) && (scalar.is_number() || scalar.is_boolean()))
          listing_.cfg[key_] = scalar.is_number() ? scalar.get<double>() : scalar.get<int>();
        break;
      case Inside::Section:
        add(scalar_item(scalar));
        break;
      case Inside::Item:
        set_attribute(section_->items.back(), scalar);
        break;
      case Inside::Layers:
      case Inside::Layer:
        if (open_.back() == Inside::Layers || !(scalar.is_number() || scalar.is_null())) refuse_layout();
        count_neuron_value();
        listing_.neuron_scores.back().push_back(scalar.is_null() ? kNoScore : scalar.get<double>());
        break;
      case Inside::Ignored:
        break;
    }
    return true;
  }

  Listing::Item scalar_item(const Json& scalar) const {
    if (section_->form == Names && scalar.is_string())
      return {.name = scalar.get<std::string>(), .in_graph = true};
    // Early releases of EAP-IG wrote each node's flag alone.
    if (section_ == &listing_.nodes && section_->form == Attributes && scalar.is_boolean())
      return {.name = key_, .in_graph = scalar.get<bool>()};
    if (section_->form != NodeScores || !(scalar.is_number() || scalar.is_null())) refuse_layout();
    return {.name = key_, .score = scalar.is_null() ? kNoScore : scalar.get<double>()};
  }

  void set_attribute(Listing::Item& item, const Json& scalar) const {
    if (key_ == "score" && !scalar.is_null()) {
      if (!scalar.is_number())
        refuse_json(std::format(R"(the "score" of {} is not a number)", quote(item.name)));
      item.score = scalar.get<double>();
    } else if (key_ == "in_graph") {
      if (!scalar.is_boolean())
        refuse_json(std::format(R"("in_graph" of {} is not true or false)", quote(item.name)));
      item.in_graph = scalar.get<bool>();
    }
  }

  void add(Listing::Item item) {
    if (section_->items.size() == most_items_)
      refuse_json(std::format("lists more than the limit of {} names", most_items_));
    section_->items.push_back(std::move(item));
  }

  void count_neuron_value() {
    if (++neuron_values_ > most_items_)
      refuse_json(std::format("lists more than the limit of {} scores", most_items_));
  }

  [[noreturn]] void refuse_layout() const {
    if (open_.empty()) refuse_json(R"(expected an object with "nodes", "edges" or "neurons")");
    if (section_key_ == "neurons") refuse_json(R"("neurons" must be a list of names, such as "m3.n1207")");
    if (in_neuron_scores()) refuse_json(R"("neuron_scores" must have one list of numbers for each layer)");
    if (section_key_ == "node_scores") refuse_json(kBadNodeScores);
    refuse_json(std::format(R"({} must be a list of names, or map each name to its "score" and "in_graph")",
                            quote(section_key_)));
  }

  std::size_t most_items_;
  std::size_t neuron_values_ = 0;  // the lists and numbers in "neuron_scores"
  Listing listing_;
  std::vector<Inside> open_;             // The open objects and lists, with the innermost last.
  std::string key_;                      // The latest key, at any depth.
  std::string section_key_;              // The latest key of the outermost object.
  Listing::Section* section_ = nullptr;  // The section that `section_key_` names, if any.
};

}  // namespace

Listing json_listing(std::string text, const ModelShape& model) {
  text = without_bare_words(std::move(text));
  if (trim(text).starts_with('[')) return edge_pruning_listing(text, model);
  ListingBuilder builder(std::max(kMaxListed, model.graph.edges()));
  Json::sax_parse(text, &builder);
  Listing listing = builder.take();
  const bool of_acdc = listing.nodes.form == Listing::Form::Absent &&
                       listing.edges.form == Listing::Form::Absent &&
                       (listing.other_key == "original" || listing.other_key == "extra");
  if (of_acdc) return acdc_listing(text, model);
  if (value_in(kLevels, listing.level) == Level::Neuron && !listing.is_of_neurons()) {
    refuse_json(
        R"("level" is "neuron", but no neuron is listed or scored; CircuitKit has its neurons' scores in NAME_scores.pt)");
  }
  return listing;
}

void check_shape(const Listing& listing, const ModelShape& model) {
  const auto setting = [&](const std::string& key, std::optional<int> otherwise) {
    const auto found = listing.cfg.find(key);
    if (found != listing.cfg.end()) return static_cast<int>(std::clamp(found->second, -1.0, 1e9));
    if (otherwise) return *otherwise;
    throw InputError(std::format(R"(not a file of EAP-IG or CircuitKit: it has no "cfg" with "{}")", key));
  };
  const Graph graph{.layers = setting("n_layers", std::nullopt),
                    .heads = setting("n_heads", std::nullopt),
                    .parallel_block = setting("parallel_attn_mlp", model.graph.parallel_block) != 0};
  const int d_model = setting("d_model", model.d_model);
  if (graph != model.graph || d_model != model.d_model) {
    throw InputError(
        std::format("made for another model, with {} and d_model {}; this one has {} and d_model {}",
                    describe(graph), d_model, describe(model.graph), model.d_model));
  }
}

}  // namespace circuitsweep
