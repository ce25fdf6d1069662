#include "engine/part.h"

#include <map>
#include <string>

namespace circuitsweep::engine {
namespace {

RowsByPrompt slice(const RowsByPrompt& prompts, Range range) {
  const auto chosen = std::span(prompts).subspan(range.first, range.count);
  return {chosen.begin(), chosen.end()};
}

RowsByPrompt own_prompts_of(const ReferenceRuns& reference, Range range, Fill fill) {
  return slice(fill == Fill::Clean ? reference.corrupted_rows : reference.clean_rows, range);
}

RowsByPrompt fixed_prompts_of(const ReferenceRuns& reference, Range range, const Filling& filling) {
  if (!is_ablation(filling.fill)) {
    return slice(filling.fill == Fill::Clean ? reference.clean_rows : reference.corrupted_rows, range);
  }
  return ConstantRows(std::span(reference.pairs).subspan(range.first, range.count), filling.means).by_pair;
}

// A circuit may treat a named position differently, so tokens with different names share no row.
std::vector<std::int64_t> name_ids(const Pair& pair,
                                   std::map<std::vector<std::string>, std::int64_t>& known) {
  std::map<int, std::vector<std::string>> names;
  for (const auto& [name, position] : pair.positions) names[position].push_back(name);
  std::vector<std::int64_t> ids(pair.clean.size());
  for (const auto& [position, list] : names)
    ids.at(position) = known.try_emplace(list, std::ssize(known) + 1).first->second;
  return ids;
}

Packing pack(std::span<const Pair> pairs, const RowsByPrompt& own, const RowsByPrompt& fixed, Fill fill,
             Sharing sharing) {
  std::map<std::vector<std::string>, std::int64_t> known_names;
  std::vector<std::vector<TokenKey>> keys(pairs.size());
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    const int start = is_ablation(fill) ? 0 : first_difference(pairs[i]);
    const std::vector<std::int64_t> names = name_ids(pairs[i], known_names);
    for (int position = 0; position < std::ssize(own[i]); ++position) {
      const std::int64_t identity = sharing == Sharing::None ? static_cast<std::int64_t>(i)
                                                             : (names[position] << 32) + own[i][position];
      keys[i].push_back({identity, fixed[i][position], position >= start});
    }
  }
  return Packing(keys);
}

RowTable index_of(const Context& context, const Packing& packing, const RowsByPrompt& prompts) {
  return context.table(packing.by_row([&](int prompt, int position) { return prompts[prompt][position]; }));
}

}  // namespace

std::vector<std::int64_t> rows_by_pair(const ReferenceRuns& reference, const Filling& filling,
                                       Sharing sharing) {
  const Range all{0, reference.pairs.size()};
  const Packing packing = pack(reference.pairs, own_prompts_of(reference, all, filling.fill),
                               fixed_prompts_of(reference, all, filling), filling.fill, sharing);
  std::vector<std::int64_t> new_rows(all.count);
  for (const std::int32_t owner : packing.owners) ++new_rows[owner];
  return new_rows;
}

std::pair<Part::Side, Part::Side> Part::sides(Context& context, const ReferenceRuns& reference, Range range,
                                              const Filling& filling, Base base) {
  Side prompt{reference.activations, own_prompts_of(reference, range, filling.fill)};
  Side fill{reference.activations, fixed_prompts_of(reference, range, filling)};
  if (is_ablation(filling.fill)) {
    const ConstantRows constants(std::span(reference.pairs).subspan(range.first, range.count), filling.means);
    fill.run = run_constant_stream(context, constants, filling.means);
  }
  if (base == Base::Prompt) std::swap(prompt, fill);
  return {std::move(prompt), std::move(fill)};
}

Part::Part(Context& context, const ReferenceRuns& reference, Range chosen, const Filling& filling,
           Sharing sharing, Base base)
    : Part(context, reference, chosen, filling.fill, sharing,
           sides(context, reference, chosen, filling, base)) {}

Part::Part(const Context& context, const ReferenceRuns& reference, Range chosen, Fill fill, Sharing sharing,
           std::pair<Side, Side> own_and_fixed)
    : range(chosen),
      pairs(std::span(reference.pairs).subspan(range.first, range.count)),
      own(std::move(own_and_fixed.first.run)),
      fixed(std::move(own_and_fixed.second.run)),
      own_prompts(std::move(own_and_fixed.first.prompts)),
      fixed_prompts(std::move(own_and_fixed.second.prompts)),
      packing(pack(pairs, own_prompts, fixed_prompts, fill, sharing)),
      tokens(packing, context.device()),
      own_index(index_of(context, packing, own_prompts)),
      fixed_index(index_of(context, packing, fixed_prompts)) {}

kernels::Difference Part::input_difference(const Tensor& out, int first) const {
  return {static_cast<int>(out.size(-1)), operand(out), own_rows(own.stream[0], first),
          fixed_rows(fixed.stream[0], first)};
}

kernels::Difference Part::z_difference(int layer, const Tensor& out, int first) const {
  return {static_cast<int>(out.size(-1)), operand(out), own_rows(own.z[layer], first),
          fixed_rows(fixed.z[layer], first)};
}

kernels::Difference Part::mlp_difference(int layer, const Tensor& out, int first) const {
  return {static_cast<int>(out.size(-1)),
          operand(out),
          own_rows(own.stream[2 * layer + 2], first),
          fixed_rows(fixed.stream[2 * layer + 2], first),
          own_rows(own.stream[2 * layer + 1], first),
          fixed_rows(fixed.stream[2 * layer + 1], first)};
}

}  // namespace circuitsweep::engine
