#include "job/overrides.h"

#include <algorithm>
#include <format>
#include <ranges>
#include <vector>

#include "base/text.h"
#include "job/entries.h"
#include "job/key_table.h"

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

std::string_view first_part(std::string_view key) { return key.substr(0, key.find('.')); }

// What is left of a dotted key after its first `bytes` and the dot that follows them.
std::string_view after(std::string_view key, std::size_t bytes) {
  return key.substr(std::min(bytes + 1, key.size()));
}

// An entry whose name cannot be made is still picked by its index, so that --set can mend it.
std::string name_or_nothing(const Setting& entry) {
  try {
    return entry.kind == Kind::Map ? entry_name(entry) : "";
  } catch (const InputError&) {
    return {};
  }
}

// The names that the results give a list's entries. A model's absolute path is cut short there.
std::vector<std::string> result_names(const Setting& list) {
  std::vector<std::string> names(std::from_range, list.children | std::views::transform(name_or_nothing));
  if (list.key != "models") return names;
  for (std::string& name : names) {
    if (name.starts_with('/'))
      name = (std::filesystem::path(name) / "").lexically_normal().parent_path().string();
  }
  const auto shortened = [&](const std::string& name) {
    return name.starts_with('/') ? short_folder_name(name, names) : name;
  };
  return {std::from_range, names | std::views::transform(shortened)};
}

bool starts_with_entry_key(const Setting& list, std::string_view key) {
  return std::ranges::contains(declared_keys(), std::format("{}.{}", list.key, first_part(key)),
                               &DeclaredKey::name);
}

// Takes an entry's name or index off the start of `key`. A name may hold dots, so the longest one wins.
Setting& pick_entry(Setting& list, std::string_view& key, const Setting& value) {
  const bool alone = list.children.size() == 1 && list.children[0].kind == Kind::Map;
  // In a list of one, `circuits.scores` is the key, even if the entry is named after scores.json.
  if (alone && starts_with_entry_key(list, key) &&
      !starts_with_entry_key(list, after(key, first_part(key).size())))
    return list.children[0];
  Setting* picked = nullptr;
  std::size_t taken = 0;
  std::vector<std::string> names;
  for (auto [entry, in_results] : std::views::zip(list.children, result_names(list))) {
    if (!in_results.empty()) names.push_back(quote(in_results));
    for (const std::string& name : {in_results, name_or_nothing(entry)}) {
      if (name.size() <= taken || (key != name && !key.starts_with(name + '.'))) continue;
      picked = &entry;
      taken = name.size();
    }
  }
  const auto index = parse_number<std::size_t>(first_part(key));
  if (picked == nullptr && index && *index < list.children.size()) {
    picked = &list.children[*index];
    taken = first_part(key).size();
  }
  if (picked == nullptr && alone) return list.children[0];
  if (picked == nullptr) {
    value.fail(std::format("{} has no entry with the name or index {}{}{:.400}", quote(list.key),
                           quote(first_part(key)), names.empty() ? "" : "; the names are ",
                           join(names, ", ")));
  }
  key = after(key, taken);
  return *picked;
}

// Takes one part off the start of `key`, and returns that field of `map`. A field that is absent is added.
Setting& pick_field(Setting& map, std::string_view& key, const Setting& value) {
  const std::string part(first_part(key));
  key = after(key, part.size());
  if (map.kind != Kind::Map) map = {.kind = Kind::Map, .key = map.key, .source = value.source};
  const auto found = std::ranges::find(map.children, part, &Setting::key);
  if (found != map.children.end()) return *found;
  map.children.push_back({.key = part, .source = value.source});
  return map.children.back();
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
  for (std::string_view rest = key; !rest.empty();)
    target =
        target->kind == Kind::List ? &pick_entry(*target, rest, value) : &pick_field(*target, rest, value);
  value.set_key(target->key);
  *target = std::move(value);
}

}  // namespace circuitsweep
