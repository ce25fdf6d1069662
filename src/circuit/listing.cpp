#include "circuit/listing.h"

#include <fmt/format.h>

#include <array>
#include <string_view>
#include <utility>

#include "base/files.h"
#include "base/json.h"
#include "base/text.h"
#include "circuit/files.h"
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
  explicit Collector(std::string origin) : origin_(std::move(origin)) {}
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
      fail(fmt::format("{} has {}: neuron-level circuits are not supported", quote(keys_[1]), quote(name)));
    }
    return true;
  }

  bool parse_error(std::size_t, const std::string&, const Json::exception& error) override {
    const std::string_view message = error.what();
    fail(fmt::format("not valid JSON: {:.300}", message.substr(message.find(']') + 2)));
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const {
    throw InputError(fmt::format("{}: {}", origin_, cause));
  }
  [[noreturn]] void misshapen() const {
    if (depth_ == 0) fail(R"(expected an object with "nodes" or "edges")");
    fail(fmt::format(R"({} must be a list of names, or map each name to its "score" and "in_graph")",
                     quote(keys_[0])));
  }

  void start_section(const std::string& name) {
    section_ = name == "nodes" ? &listing_.nodes : name == "edges" ? &listing_.edges : nullptr;
    if (section_ && section_->form != Listing::Form::Absent)
      fail(fmt::format("{} is given twice", quote(name)));
    if (!section_ && name != "cfg" && name != "level" && listing_.other_key.empty())
      listing_.other_key = name;
  }

  bool open(Listing::Form form) {
    const bool object = form == Listing::Form::Attributes;
    if (depth_ == 0 && !object) misshapen();
    if (depth_ == 1 && section_) section_->form = form;
    if (depth_ == 2 && section_) {
      if (!object || section_->form != form) misshapen();
      section_->items.push_back({keys_[1]});
    }
    if (++depth_ > kMaxJsonDepth) fail(fmt::format("nested deeper than the limit of {}", kMaxJsonDepth));
    return true;
  }

  bool value(const Json& scalar) {
    if (section_ && depth_ == 3) {
      set_attribute(section_->items.back(), scalar);
    } else if (section_ && depth_ == 2 && section_->form == Listing::Form::Names && scalar.is_string()) {
      section_->items.push_back({.name = scalar.get<std::string>(), .in_graph = true});
    } else if (depth_ == 0 || (section_ && depth_ < 3)) {
      misshapen();
    } else if (depth_ == 2 && keys_[0] == "cfg" && (scalar.is_number() || scalar.is_boolean())) {
      listing_.cfg[keys_[1]] = scalar.is_number() ? scalar.get<double>() : scalar.get<int>();
    } else if (depth_ == 1 && keys_[0] == "level" && scalar.is_string()) {
      listing_.level = scalar.get<std::string>();
    }
    return true;
  }

  void set_attribute(Listing::Item& item, const Json& scalar) const {
    if (keys_[2] == "score" && !scalar.is_null()) {
      if (!scalar.is_number()) fail(fmt::format(R"(the "score" of {} is not a number)", quote(item.name)));
      item.score = scalar.get<double>();
    } else if (keys_[2] == "in_graph") {
      if (!scalar.is_boolean())
        fail(fmt::format(R"("in_graph" of {} is not true or false)", quote(item.name)));
      item.in_graph = scalar.get<bool>();
    }
  }

  std::string origin_;
  Listing listing_;
  Listing::Section* section_ = nullptr;  // while inside "nodes" or "edges"
  std::array<std::string, 3> keys_;
  int depth_ = 0;
};

}  // namespace

Listing read_listing(const std::filesystem::path& path) {
  Collector collector(path.string());
  Json::sax_parse(without_bare_words(read_file(path, kMaxCircuitFileBytes)), &collector);
  return collector.take();
}

}  // namespace circuitsweep
