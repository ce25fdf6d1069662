#include "job/overrides.h"

#include <algorithm>
#include <format>
#include <sstream>
#include <vector>

#include "base/text.h"

namespace circuitsweep {
namespace {

using Kind = Setting::Kind;

// The keys that say what an entry of this list is, or none if `list` is not one of the three lists of
// entries. A bare word or a lone `name` stands for the first.
std::vector<std::string_view> source_keys(const Setting& list) {
  if (list.key == "models") return {"path"};
  if (list.key == "datasets") return {"task", "path"};
  if (list.key == "circuits") return {"method", "scores", "file"};
  return {};
}

// Replaces `setting` by a list or a map that holds it.
void wrap(Setting& setting, Kind kind) {
  setting = {.kind = kind,
             .key = setting.key,
             .children = {setting},
             .source = setting.source,
             .line = setting.line};
}

// Whether `name` is the entry's name or, if it has none, the value that it would be named after.
bool is_called(const Setting& entry, std::string_view name) {
  if (entry.kind != Kind::Map) return false;
  for (const std::string_view key : {"name", "task", "method", "path"}) {
    if (const Setting* field = entry.find(key)) return field->scalar == name;
  }
  return false;
}

// What one part of a dotted key picks in `parent`. A key that is absent is added.
Setting& descend(Setting& parent, const std::string& part, const Setting& value) {
  if (parent.kind == Kind::List) {
    for (std::size_t i = 0; i < parent.children.size(); ++i) {
      if (part == std::to_string(i) || is_called(parent.children[i], part)) return parent.children[i];
    }
    if (parent.children.size() == 1 && parent.children[0].kind == Kind::Map)
      return descend(parent.children[0], part, value);
    value.fail(std::format("{} has no entry with the name or index {}", quote(parent.key), quote(part)));
  }
  if (parent.kind != Kind::Map) parent = {.kind = Kind::Map, .key = parent.key, .source = value.source};
  const auto found = std::ranges::find(parent.children, part, &Setting::key);
  if (found != parent.children.end()) return *found;
  parent.children.push_back({.key = part, .source = value.source});
  return parent.children.back();
}

}  // namespace

void spell_out(Setting& job) {
  if (!job.has("circuits"))
    job.children.push_back({.kind = Kind::Text, .key = "circuits", .scalar = "eap-ig", .source = job.source});
  for (Setting& list : job.children) {
    if (source_keys(list).empty()) continue;
    if (list.kind != Kind::List) wrap(list, Kind::List);
    for (Setting& entry : list.children) {
      if (entry.kind != Kind::Text) continue;
      const bool is_file = list.key == "datasets" && entry.scalar.find_first_of("./$") != std::string::npos;
      wrap(entry, Kind::Map);
      entry.children[0].key = is_file ? "path" : source_keys(list).front();
    }
  }
}

void use_names_as_sources(Setting& job) {
  for (Setting& list : job.children) {
    const std::vector<std::string_view> keys = source_keys(list);
    if (keys.empty()) continue;
    for (Setting& entry : list.children) {
      if (!entry.has("name") ||
          std::ranges::any_of(keys, [&](std::string_view key) { return entry.has(key); }))
        continue;
      Setting source = entry.at("name");
      source.key = keys.front();
      entry.children.push_back(std::move(source));
    }
  }
}

void apply_override(Setting& job, const std::string& assignment) {
  const std::size_t equals = assignment.find('=');
  const std::string key = assignment.substr(0, equals);
  Setting value = parse_yaml(equals == std::string::npos ? "" : assignment.substr(equals + 1),
                             {std::format("--set {}", quote(assignment)), job.source->folder}, false);
  if (key.empty() || value.kind == Kind::Null) value.fail("expected KEY=VALUE, as in examples.evaluate=64");
  if (std::ranges::count(key, '.') >= static_cast<std::ptrdiff_t>(kMaxJobDepth)) {
    value.fail(std::format("nested deeper than the limit of {}", kMaxJobDepth));
  }
  Setting* target = &job;
  std::istringstream parts(key);
  for (std::string part; std::getline(parts, part, '.');) target = &descend(*target, part, value);
  value.set_key(target->key);
  *target = std::move(value);
}

}  // namespace circuitsweep
