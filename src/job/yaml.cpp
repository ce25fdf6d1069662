// Makes Settings from YAML and from JSON.
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/mark.h>
#include <yaml-cpp/parser.h>

#include <format>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <utility>

#include "base/text.h"
#include "job/setting.h"
#include "tokenizer/unicode.h"

namespace circuitsweep {
namespace {

using Kind = Setting::Kind;
using SourcePointer = std::shared_ptr<const Setting::Source>;

// Builds the settings from the parser's events, because yaml-cpp's tree keeps duplicate keys, and lets
// aliases form cycles and multiply without bound.
class Builder final : public YAML::EventHandler {
 public:
  Builder(SourcePointer source, bool has_lines) : source_(std::move(source)), has_lines_(has_lines) {}

  Setting at(const YAML::Mark& mark, Kind kind = Kind::Null) const {
    return {.kind = kind, .source = source_, .line = has_lines_ ? mark.line + 1 : 0};
  }
  Setting take() { return root_ ? std::move(*root_) : Setting{.source = source_}; }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add(at(mark), anchor); }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    Setting setting = tagged(mark, Kind::Text, tag);
    if (valid_utf8_prefix(value) < value.size())
      setting.fail("the text is not UTF-8; save the file as UTF-8");
    setting.scalar = value;
    add(std::move(setting), anchor);
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) at(mark).fail("an alias is inside its own anchor");
    charge(found->second, at(mark), open_.size());
    add(found->second, YAML::NullAnchor);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(tagged(mark, Kind::List, tag), anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(tagged(mark, Kind::Map, tag), anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    Setting setting;
    YAML::anchor_t anchor = YAML::NullAnchor;
    std::optional<Setting> key;  // of a map, while it waits for the value
    std::set<std::string> keys;
  };

  Setting tagged(const YAML::Mark& mark, Kind kind, const std::string& tag) const {
    if (tag.size() > 1 && !tag.starts_with("tag:yaml.org,")) {
      at(mark).fail(
          std::format("the tag {} is not supported; text that starts with ! goes in quotes", quote(tag)));
    }
    return at(mark, kind);
  }

  // Counts what aliases and anchors copy. A long text counts as several values.
  void charge(const Setting& copied, const Setting& place, std::size_t depth) {
    copied_ += 1 + (copied.key.size() + copied.scalar.size()) / 64;
    if (copied_ > kMaxJobValues)
      place.fail(std::format("aliases expand past the limit of {} values", kMaxJobValues));
    check_depth(place, depth);
    for (const Setting& child : copied.children) charge(child, place, depth + 1);
  }

  static void check_depth(const Setting& place, std::size_t depth) {
    if (depth > kMaxJobDepth) place.fail(std::format("nested deeper than the limit of {}", kMaxJobDepth));
  }

  void open(Setting setting, YAML::anchor_t anchor) {
    check_depth(setting, open_.size() + 1);
    open_.push_back({std::move(setting), anchor});
  }

  void close() {
    Open closed = std::move(open_.back());
    open_.pop_back();
    add(std::move(closed.setting), closed.anchor);
  }

  void add(Setting setting, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) {
      charge(setting, setting, open_.size());
      anchors_[anchor] = setting;
    }
    if (open_.empty()) {
      if (setting.kind == Kind::Null) return;
      if (root_) setting.fail("a second YAML document starts here; a job is one");
      root_ = std::move(setting);
    } else if (open_.back().setting.kind == Kind::List) {
      open_.back().setting.children.push_back(std::move(setting));
    } else {
      add_to_map(open_.back(), std::move(setting));
    }
  }

  static void add_to_map(Open& map, Setting setting) {
    if (!map.key) {
      if (setting.kind != Kind::Text) setting.fail("a key must be text");
      if (!map.keys.insert(setting.scalar).second)
        setting.fail(std::format("the key {} is given twice", quote(setting.scalar)));
      map.key = std::move(setting);
      return;
    }
    setting.set_key(map.key->scalar);
    setting.line = map.key->line;
    map.setting.children.push_back(std::move(setting));
    map.key.reset();
  }

  SourcePointer source_;
  bool has_lines_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Setting> anchors_;
  std::size_t copied_ = 0;
  std::optional<Setting> root_;
};

// A hint about a fault that editors do not show, on the line that the parser names (from 0) or the line
// before.
std::string_view likely_cause(const std::string& text, int failed_line) {
  std::istringstream lines(text);
  std::string line;
  for (int number = 0; number <= failed_line && std::getline(lines, line); ++number) {
    if (number + 1 < failed_line) continue;
    if (line.find('\t') < line.find_first_not_of(" \t")) return "; indent with spaces, not tabs";
    if (line.contains("\u00a0")) return "; a no-break space here should be a plain one";
    if (line.starts_with("```")) return "; remove Markdown's ``` lines";
    if (line.find('\r') < line.find_last_not_of('\r')) return "; end lines with LF or CRLF, not CR alone";
  }
  return "";
}

Setting convert(const Json& json, const std::string& key, const SourcePointer& source) {
  Setting setting{.key = key, .source = source};
  if (json.is_structured()) {
    setting.kind = json.is_array() ? Kind::List : Kind::Map;
    for (const auto& item : json.items()) {
      setting.children.push_back(convert(item.value(), json.is_array() ? key : item.key(), source));
    }
  } else if (!json.is_null()) {
    setting.kind = Kind::Text;
    setting.scalar = json.is_string() ? json.get<std::string>() : json.dump();
  }
  return setting;
}

}  // namespace

Setting parse_yaml(const std::string& text, Setting::Source source, bool has_lines) {
  Builder builder(std::make_shared<const Setting::Source>(std::move(source)), has_lines);
  std::istringstream stream(text);
  try {
    YAML::Parser parser(stream);
    // The loop is bounded, because on a stray comma the parser yields empty documents for ever.
    for (int document = 0; document < 3; ++document) parser.HandleNextDocument(builder);
    if (parser)
      builder.at(YAML::Mark::null_mark()).fail("not valid YAML: there is more after the first value");
  } catch (const YAML::Exception& error) {
    builder.at(error.mark)
        .fail(std::format("not valid YAML: {:.200}{}", error.msg, likely_cause(text, error.mark.line)));
  }
  return builder.take();
}

Setting setting_of(const Json& json, Setting::Source source) {
  return convert(json, "", std::make_shared<const Setting::Source>(std::move(source)));
}

}  // namespace circuitsweep
