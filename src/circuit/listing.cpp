#include "circuit/listing.h"

#include <algorithm>
#include <array>
#include <format>
#include <string_view>
#include <utility>

#include "base/json.h"
#include "base/text.h"
#include "circuit/names.h"
#include "circuitsweep/error.h"

namespace circuitsweep {
namespace {

// Python writes these words bare, though JSON has none of them. They become null.
std::string without_bare_words(std::string text) {
  constexpr std::array<std::string_view, 3> kWords{"NaN", "Infinity", "-Infinity"};
  std::string result;
  std::size_t copied = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++i;
    if (in_string || (c != 'N' && c != 'I' && c != '-')) continue;
    for (const std::string_view word : kWords) {
      if (text.compare(i, word.size(), word) != 0) continue;
      result.append(text, copied, i - copied).append("null");
      copied = i + word.size();
      i = copied - 1;
    }
  }
  if (copied == 0) return text;
  result.append(text, copied);
  return result;
}

// Takes the parser's events. `depth_` counts the open objects and lists, and `keys_` holds the current key of
// the outer three: the section, the node or edge, and its attribute.
class Collector final : public Json::json_sax_t {
 public:
  explicit Collector(std::size_t limit) : limit_(limit) {}
  Listing take() { return std::move(listing_); }

  bool null() override { return value(nullptr); }
  bool boolean(bool flag) override { return value(flag); }
  bool number_integer(number_integer_t number) override { return value(number); }
  bool number_unsigned(number_unsigned_t number) override { return value(number); }
  bool number_float(number_float_t number, const string_t&) override { return value(number); }
  bool string(string_t& text) override { return value(text); }
  bool binary(binary_t&) override { return false; }
  bool start_object(std::size_t) override { return open(Listing::Form::Attributes); }
  bool start_array(std::size_t) override { return open(Listing::Form::Names); }
  bool end_object() override { return --depth_ >= 0; }
  bool end_array() override { return end_object(); }

  bool key(string_t& name) override {
    if (depth_ <= 3) keys_[depth_ - 1] = name;
    if (depth_ == 1) start_section(name);
    if (depth_ == 3 && section_ && name.starts_with("neurons")) {
      fail(std::format("{} has {}: {}", quote(keys_[1]), quote(name), kNoNeurons));
    }
    return true;
  }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    fail(syntax_fault(error));
  }

 private:
  [[noreturn]] static void fail(std::string_view cause) { throw InputError(std::string(cause)); }
  [[noreturn]] void misshapen() const {
    if (depth_ == 0) fail(R"(expected an object with "nodes" or "edges")");
    if (of_scores()) fail(R"("node_scores" must map each name to a number)");
    fail(std::format(R"({} must be a list of names, or map each name to its "score" and "in_graph")",
                     quote(keys_[0])));
  }

  bool of_scores() const { return keys_[0] == "node_scores"; }

  void add(Listing::Item item) {
    if (section_->items.size() == limit_) fail(std::format("lists more than the limit of {} names", limit_));
    section_->items.push_back(std::move(item));
  }

  void start_section(const std::string& name) {
    section_ = name == "nodes" || of_scores() ? &listing_.nodes : name == "edges" ? &listing_.edges : nullptr;
    if (section_ && section_->form != Listing::Form::Absent)
      fail(std::format("{} is given twice", quote(name)));
    if (!section_ && name != "cfg" && name != "level" && listing_.other_key.empty())
      listing_.other_key = name;
  }

  bool open(Listing::Form form) {
    const bool object = form == Listing::Form::Attributes;
    if (depth_ == 0 && !object) misshapen();
    if (depth_ == 1 && section_) section_->form = of_scores() ? Listing::Form::Scores : form;
    if (depth_ == 1 && of_scores() && !object) misshapen();
    if (depth_ == 2 && section_) {
      if (!object || section_->form != form) misshapen();
      add({keys_[1]});
    }
    if (++depth_ > kMaxJsonDepth) fail(std::format("nested deeper than the limit of {}", kMaxJsonDepth));
    return true;
  }

  bool value(const Json& scalar) {
    if (section_ && depth_ == 3) {
      set_attribute(section_->items.back(), scalar);
    } else if (section_ && depth_ == 2 && section_->form == Listing::Form::Names && scalar.is_string()) {
      add({.name = scalar.get<std::string>(), .in_graph = true});
    } else if (depth_ == 2 && of_scores() && (scalar.is_number() || scalar.is_null())) {
      add({keys_[1]});
      if (scalar.is_number()) section_->items.back().score = scalar.get<double>();
    } else if (depth_ == 0 || (section_ && depth_ < 3)) {
      misshapen();
    } else if (depth_ == 2 && keys_[0] == "cfg" && (scalar.is_number() || scalar.is_boolean())) {
      if (std::ranges::count(kCfgKeys, keys_[1]) > 0)
        listing_.cfg[keys_[1]] = scalar.is_number() ? scalar.get<double>() : scalar.get<int>();
    } else if (depth_ == 1 && keys_[0] == "level" && scalar.is_string()) {
      listing_.level = scalar.get<std::string>();
      if (listing_.level == "neuron") fail(kNoNeurons);
    }
    return true;
  }

  void set_attribute(Listing::Item& item, const Json& scalar) const {
    if (keys_[2] == "score" && !scalar.is_null()) {
      if (!scalar.is_number()) fail(std::format(R"(the "score" of {} is not a number)", quote(item.name)));
      item.score = scalar.get<double>();
    } else if (keys_[2] == "in_graph") {
      if (!scalar.is_boolean())
        fail(std::format(R"("in_graph" of {} is not true or false)", quote(item.name)));
      item.in_graph = scalar.get<bool>();
    }
  }

  std::size_t limit_;
  Listing listing_;
  Listing::Section* section_ = nullptr;  // while inside "nodes" or "edges"
  std::array<std::string, 3> keys_;
  int depth_ = 0;
};

}  // namespace

Listing json_listing(std::string text, const ModelShape& model) {
  Collector collector(std::max(kMaxListed, model.graph.edges()));
  Json::sax_parse(without_bare_words(std::move(text)), &collector);
  return collector.take();
}

void check_shape(const Listing& listing, const ModelShape& model) {
  const auto setting = [&](const std::string& key, std::optional<int> otherwise) {
    const auto found = listing.cfg.find(key);
    if (found != listing.cfg.end()) return static_cast<int>(std::clamp(found->second, -1.0, 1e9));
    if (otherwise) return *otherwise;
    throw InputError(std::format(R"(not a file of EAP-IG or CircuitKit: it has no "cfg" with "{}")", key));
  };
  const Graph graph{setting("n_layers", std::nullopt), setting("n_heads", std::nullopt),
                    setting("parallel_attn_mlp", static_cast<int>(model.graph.parallel_block)) != 0};
  const int d_model = setting("d_model", model.d_model);
  if (graph != model.graph || d_model != model.d_model) {
    throw InputError(
        std::format("made for another model, with {} and d_model {}; this one has {} and d_model {}",
                    describe(graph), d_model, describe(model.graph), model.d_model));
  }
}

}  // namespace circuitsweep
