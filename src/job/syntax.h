#pragma once

#include <cstdint>
#include <format>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "base/hash.h"
#include "base/named.h"
#include "base/text.h"
#include "job/job.h"
#include "job/setting.h"

// The parts from which the table of job keys (key_table.cpp) is built.
namespace circuitsweep::syntax {

// How a T is written in a job. Reading and writing are given the job, because some values are the names of
// its models or datasets.
template <class T>
struct Syntax {
  std::function<void(const Setting&, T&, const Job&)> read;
  std::function<Json(const T&, const Job&)> write;  // for the manifest, which omits null or an empty list
  Json schema;                                      // in JSON Schema, for editors
};

// The entries that a key applies to. Giving it for another entry is an error, and the manifest leaves it out.
template <class Entry>
struct Restriction {
  std::function<bool(const Entry&)> holds = [](const Entry&) { return true; };
  std::string refusal;
};

template <class Entry>
struct Key {
  std::string_view name;
  std::string_view help;
  Syntax<Entry> value;
  KeyEffect effect;
  Restriction<Entry> restriction;
  bool is_required = false;

  Key only_if(this Key self, const Restriction<Entry>& condition) {
    self.restriction = condition;
    return self;
  }
  Key required(this Key self) {
    self.is_required = true;
    return self;
  }
};

// A row of a table of keys. A nested key declares no effect, because it shares that of the outer key. So if
// the outer key is HashedByPlan, the planner must hash the nested key too.
template <class Entry>
Key<Entry> key(std::string_view name, std::string_view help, Syntax<Entry> value,
               KeyEffect effect = KeyEffect::HashedByTable) {
  return {.name = name, .help = help, .value = std::move(value), .effect = effect};
}

template <class Entry>
using Keys = std::vector<Key<Entry>>;

// A value that `parse` makes from one setting, and that the manifest holds as `print` gives it.
template <class T, class Parse, class Print = std::identity>
Syntax<T> scalar(const Json& schema, const Parse& parse, const Print& print = {}) {
  return {
      .read = [parse](const Setting& setting, T& value, const Job&) { value = std::invoke(parse, setting); },
      .write = [print](const T& value, const Job&) { return Json(std::invoke(print, value)); },
      .schema = schema};
}

// YAML calls 007 a number, and the job reads it as text.
inline Json text_schema() { return {{"type", {"string", "number"}}}; }

inline Syntax<std::string> any_text() { return scalar<std::string>(text_schema(), &Setting::text); }
inline Syntax<bool> flag() { return scalar<bool>({{"type", "boolean"}}, &Setting::flag); }

inline Json unless_empty(const std::string& text) { return text.empty() ? Json() : Json(text); }
inline Syntax<std::string> optional_text() {
  return scalar<std::string>(text_schema(), &Setting::text, &unless_empty);
}
inline Syntax<std::filesystem::path> file_path() {
  return scalar<std::filesystem::path>({{"type", "string"}}, &Setting::path, &unless_empty);
}

template <class T>
Syntax<T> whole_number(T least, T most) {
  return scalar<T>({{"type", "integer"}, {"minimum", least}, {"maximum", most}},
                   [=](const Setting& setting) { return static_cast<T>(setting.integer(least, most)); });
}

template <std::ranges::range Rows>
std::vector<std::string_view> names_of(Rows&& rows) {
  return {std::from_range,
          rows | std::views::transform([](const auto& row) { return std::string_view(row.name); })};
}

// One of the names in a table such as kMetrics. A value without a name cannot be chosen, and is not written.
template <class Table>
auto choice(const Table& table) {
  using T = decltype(Table::value_type::value);
  std::vector<std::string_view> names = names_of(table);
  std::erase(names, "");
  return scalar<T>(
      {{"enum", names}},
      [=](const Setting& setting) { return *value_in(table, names[setting.choice(names)]); },
      [=](const T& value) { return unless_empty(std::string(name_in(table, value))); });
}

// A choice between two words, which is true for the second.
inline Syntax<bool> either(std::string_view off, std::string_view on) {
  return choice(std::to_array<Named<bool>>({{.name = off, .value = false}, {.name = on, .value = true}}));
}

// Stores the value in one member of an entry.
template <class Entry, class T>
Syntax<Entry> member(T Entry::* field, const Syntax<T>& syntax) {
  return {.read = [field, read = syntax.read](const Setting& setting, Entry& entry,
                                              const Job& job) { read(setting, entry.*field, job); },
          .write = [field, write = syntax.write](const Entry& entry,
                                                 const Job& job) { return write(entry.*field, job); },
          .schema = syntax.schema};
}

// A value that is empty unless the job gives it.
template <class T>
Syntax<std::optional<T>> if_given(const Syntax<T>& syntax) {
  using Value = std::optional<T>;
  return {
      .read = [=](const Setting& setting, Value& value,
                  const Job& job) { syntax.read(setting, value.emplace(), job); },
      .write = [=](const Value& value, const Job& job) { return value ? syntax.write(*value, job) : Json(); },
      .schema = syntax.schema};
}

// The schema of a setting that holds one item or a list of them.
inline Json one_or_more(const Json& item) {
  return {{"anyOf", {item, {{"type", "array"}, {"minItems", 1}, {"items", item}}}}};
}

// One value or a list of them.
template <class T>
Syntax<std::vector<T>> list(const Syntax<T>& item) {
  const auto read = [=](const Setting& setting, std::vector<T>& values, const Job& job) {
    values.clear();
    for (const Setting& each : setting.items()) item.read(each, values.emplace_back(), job);
  };
  const auto write = [=](const std::vector<T>& values, const Job& job) {
    Json items = Json::array();
    for (const T& value : values) items.push_back(item.write(value, job));
    return items;
  };
  return {.read = read, .write = write, .schema = one_or_more(item.schema)};
}

// The same syntax, and then `after(setting, value, job)`, which checks or completes the value that was read.
template <class T, class After>
Syntax<T> then(Syntax<T> syntax, const After& after) {
  syntax.read = [read = std::move(syntax.read), after](const Setting& setting, T& value, const Job& job) {
    read(setting, value, job);
    after(setting, value, job);
  };
  return syntax;
}

// A list without repeats, which would give the same cells twice.
template <class T>
Syntax<std::vector<T>> axis(const Syntax<T>& item) {
  return then(list(item), [=](const Setting& setting, const std::vector<T>& values, const Job& job) {
    std::set<Json> seen;
    for (const auto& [each, value] : std::views::zip(setting.items(), values)) {
      if (!seen.insert(item.write(value, job)).second)
        each.fail(std::format("{} is repeated", quote(each.scalar)));
    }
  });
}

// A list that may also be written as [].
template <class T>
Syntax<std::vector<T>> or_none(Syntax<std::vector<T>> items) {
  items.read = [read = std::move(items.read)](const Setting& setting, std::vector<T>& values,
                                              const Job& job) {
    if (setting.kind != Setting::Kind::List || !setting.children.empty()) read(setting, values, job);
  };
  items.schema.at("anyOf").back().erase("minItems");
  return items;
}

// A map whose keys the job chooses.
template <class T>
Syntax<std::map<std::string, T>> map_of(const Syntax<T>& item) {
  const auto read = [=](const Setting& setting, std::map<std::string, T>& values, const Job& job) {
    for (const Setting& field : setting.fields()) item.read(field, values[field.key], job);
  };
  const auto write = [=](const std::map<std::string, T>& values, const Job& job) {
    Json fields = Json::object();
    for (const auto& [name, value] : values) fields[name] = item.write(value, job);
    return fields;
  };
  return {
      .read = read, .write = write, .schema = {{"type", "object"}, {"additionalProperties", item.schema}}};
}

// A map with these keys, which are read in their order. `complete(setting, entry, job)` then fills in the
// defaults that depend on several keys, and checks the keys against each other.
template <class Entry>
Syntax<Entry> object(const Keys<Entry>& keys, const decltype(Syntax<Entry>::read)& complete = {}) {
  Json schema{{"type", "object"}, {"additionalProperties", false}};
  for (const Key<Entry>& row : keys) {
    Json& property = schema["properties"][row.name] = row.value.schema;
    property["description"] = row.help;
    if (row.is_required) schema["required"].push_back(row.name);
  }
  // The functions below are copied into each syntax around them, and share the rows to keep that cheap.
  const auto rows = std::make_shared<const Keys<Entry>>(keys);
  const auto read = [=, names = names_of(keys)](const Setting& map, Entry& entry, const Job& job) {
    map.allow_keys(names);
    for (const Key<Entry>& row : *rows) {
      if (row.is_required || map.has(row.name)) row.value.read(map.at(row.name), entry, job);
    }
    if (complete) complete(map, entry, job);
    for (const Key<Entry>& row : *rows) {
      if (map.has(row.name) && !row.restriction.holds(entry)) map.at(row.name).fail(row.restriction.refusal);
    }
  };
  const auto write = [=](const Entry& entry, const Job& job) {
    Json map = Json::object();
    for (const Key<Entry>& row : *rows) {
      if (!row.restriction.holds(entry)) continue;
      if (Json value = row.value.write(entry, job); !value.empty()) map[row.name] = std::move(value);
    }
    return map;
  };
  return {.read = read, .write = write, .schema = std::move(schema)};
}

// Adds the name and value of each HashedByTable key whose value is not that of an Entry{}. Defaults add
// nothing, so that the results which were stored before a key existed keep their keys.
template <class Entry>
void hash_keys(Hasher& hasher, const Keys<Entry>& keys, const Entry& entry, const Job& job) {
  for (const Key<Entry>& row : keys) {
    if (row.effect != KeyEffect::HashedByTable) continue;
    const Json value = row.value.write(entry, job);
    if (value != row.value.write(Entry{}, job)) hasher.add(row.name).add(Json::to_cbor(value));
  }
}

}  // namespace circuitsweep::syntax
