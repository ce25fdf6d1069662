#include "job/setting.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <format>

#include "base/named.h"
#include "base/text.h"

namespace circuitsweep {
namespace {

// An empty variable would turn $SCRATCH/cache into /cache.
std::string variable(const Setting& setting, const std::string& name) {
  std::string value = environment_variable(name.c_str());
  if (value.empty())
    throw UnsetVariable(setting.message(std::format("the environment variable {} is not set", quote(name))));
  return value;
}

// Takes $$, $NAME or ${NAME} off the front of `rest`, and gives what it stands for.
std::string take_variable(const Setting& setting, std::string_view& rest) {
  if (rest.starts_with("$$")) {
    rest.remove_prefix(2);
    return "$";
  }
  const bool braced = rest.starts_with("${");
  rest.remove_prefix(braced ? 2 : 1);
  const std::string name(rest.begin(), std::ranges::find_if(rest, [](unsigned char c) {
                           return std::isalnum(c) == 0 && c != '_';
                         }));
  rest.remove_prefix(name.size());
  if (name.empty() || (braced && !rest.starts_with('}'))) {
    setting.fail("a variable is written $NAME or ${NAME}, and a dollar sign $$");
  }
  rest.remove_prefix(braced ? 1 : 0);
  return variable(setting, name);
}

}  // namespace

void Setting::set_key(const std::string& name) {
  key = name;
  if (kind != Kind::List) return;
  // An item's key only appears in messages, so a long key is not copied whole for every item.
  for (Setting& item : children) item.set_key(name.substr(0, 80));
}

std::string Setting::origin() const {
  return line > 0 ? std::format("{}:{}", source->name, line) : source->name;
}

std::string Setting::message(std::string_view cause) const {
  return std::format("{}: {:.80}{}{}", origin(), key, key.empty() ? "" : ": ", cause);
}

void Setting::fail(std::string_view cause) const { throw InputError(message(cause)); }

const std::string& Setting::text() const {
  if (kind == Kind::Null) fail("has no value");
  if (kind == Kind::List) fail("expected one value, not a list");
  if (kind == Kind::Map) fail("expected one value, not keys; text with braces or a colon goes in quotes");
  return scalar;
}

bool Setting::flag() const {
  const std::string word = lower_case(text());
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  fail(std::format("{} is neither true nor false", quote(scalar)));
}

std::uint64_t Setting::integer(std::uint64_t least, std::uint64_t most) const {
  const auto value = parse_number<std::uint64_t>(text());
  if (!value || *value < least || *value > most) {
    fail(std::format("{} is not a whole number from {} to {}", quote(scalar), least, most));
  }
  return *value;
}

double Setting::number() const {
  const auto value = parse_number<double>(text());
  if (!value || !std::isfinite(*value)) fail(std::format("{} is not a number, such as 0.7", quote(scalar)));
  return *value;
}

std::uint64_t Setting::bytes() const {
  constexpr auto kUnits = std::to_array<Named<double>>({{"", 1},
                                                        {"b", 1},
                                                        {"kb", 1e3},
                                                        {"mb", 1e6},
                                                        {"gb", 1e9},
                                                        {"tb", 1e12},
                                                        {"kib", 0x1p10},
                                                        {"mib", 0x1p20},
                                                        {"gib", 0x1p30},
                                                        {"tib", 0x1p40}});
  std::string written = lower_case(text());
  std::erase(written, ' ');
  const std::size_t digits = std::min(written.find_first_not_of("0123456789."), written.size());
  const double count = parse_number<double>(written.substr(0, digits)).value_or(0);
  const double total = count * value_in(kUnits, written.substr(digits)).value_or(0);
  if (total >= 1 && total < 0x1p63) return std::llround(total);
  fail(std::format("{} is not a size above zero, such as 500MB, 50GB or 2TiB", quote(scalar)));
}

std::filesystem::path Setting::path() const {
  std::string_view rest = text();
  if (rest.empty() || rest.contains('\0')) fail(std::format("{} is not a path", quote(rest)));
  if (source->folder.empty()) return rest;
  std::string expanded;
  if (rest == "~" || rest.starts_with("~/")) {
    expanded = variable(*this, "HOME");
    rest.remove_prefix(1);
  }
  for (std::size_t dollar = 0; (dollar = rest.find('$')) != std::string_view::npos;) {
    expanded += rest.substr(0, dollar);
    rest.remove_prefix(dollar);
    expanded += take_variable(*this, rest);
  }
  // `..` stays, since behind a symbolic link only the file system knows where it leads.
  std::filesystem::path resolved;
  for (const std::filesystem::path& part : source->folder / expanded.append(rest)) {
    if (part != "." && !part.empty()) resolved /= part;
  }
  return resolved;
}

std::size_t Setting::choice(std::span<const std::string_view> names) const {
  const auto found = std::ranges::find(names, text());
  if (found != names.end()) return found - names.begin();
  fail(std::format("{} is not one of {}; the nearest is {}", quote(scalar), join(names, ", "),
                   quote(nearest_word(scalar, names))));
}

std::span<const Setting> Setting::items() const {
  if (kind != Kind::List) return {this, 1};
  if (children.empty()) fail("the list is empty");
  return children;
}

std::span<const Setting> Setting::fields() const {
  if (kind == Kind::Null) fail("has no value");
  if (kind != Kind::Map) {
    fail(std::format("expected keys and values, as in {{key: value}}, not {}",
                     kind == Kind::List ? "a list" : quote(scalar)));
  }
  return children;
}

void Setting::allow_keys(std::span<const std::string_view> keys) const {
  for (const Setting& field : fields()) {
    if (std::ranges::contains(keys, field.key)) continue;
    throw InputError(std::format("{}: unknown key {}; the nearest is {} (of {})", field.origin(),
                                 quote(field.key), quote(nearest_word(field.key, keys)), join(keys, ", ")));
  }
}

const Setting* Setting::find(std::string_view name) const {
  const std::span<const Setting> all = fields();
  const auto found = std::ranges::find(all, name, &Setting::key);
  return found == all.end() ? nullptr : &*found;
}

const Setting& Setting::at(std::string_view name) const {
  const Setting* found = find(name);
  if (!found) fail(std::format("the key {} is missing", quote(name)));
  return *found;
}

}  // namespace circuitsweep
