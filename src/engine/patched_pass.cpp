#include "engine/patched_pass.h"

#include <algorithm>
#include <array>
#include <format>
#include <map>

#include "circuitsweep/error.h"
#include "engine/mix_list.h"

namespace circuitsweep::engine {
namespace {

using kernels::MixTerm;

// One circuit's place in the pass.
struct Member {
  const Schedule* schedule;
  int shared;  // slots, which no offset moves
  int slot_offset;
  int scale_offset;
  std::map<int, Table<float>> keep;  // by source: 1 on the rows where its output is live

  int slot(int own) const { return own < shared ? own : own + slot_offset; }
  const float* keep_of(int source) const {
    const auto found = keep.find(source);
    return found == keep.end() ? nullptr : found->second.data();
  }
};

// Products over all rows, and over the last tokens alone.
using FactorsByExtent = std::array<std::vector<Factors>, 2>;

class PatchedPass {
 public:
  PatchedPass(Context& context, const Part& part, std::span<const Schedule* const> schedules,
              PassBuffers buffers)
      : context_(context), model_(context.model()), part_(part), buffers_(std::move(buffers)) {
    PassExtent before;
    for (const Schedule* schedule : schedules) {
      Member& member = members_.emplace_back(Member{schedule,
                                                    shared_slots(model_),
                                                    static_cast<int>(before.slots),
                                                    static_cast<int>(before.scales),
                                                    {}});
      for (const auto& [source, names] : schedule->positions)
        member.keep[source] = keep_table(names, schedule->live_at_named);
      before = before.with(*schedule);
    }
  }

  Tensor run() {
    context_.run(part_.input_difference(buffers_.deltas[kInputSlot]), {part_.tokens.rows});
    // What the workspace held could be NaN, which no zero weight hides.
    for (const Member& member : members_)
      own_slots(member, member.shared, member.schedule->dense_slots).zero_();
    for (int layer = 0; layer < model_.layers; ++layer) {
      project(layer);
      attend(layer);
      if (model_.post_norms) apply_post_norm(layer);
      run_mlp(layer);
    }
    MixList finals;  // never a running total's update, which only a destination at every token asks for
    for (const Member& member : members_) {
      add(finals, member, member.schedule->logits.inputs.front(),
          std::ssize(finals.jobs) * buffers_.final.stride(0));
    }
    mix(finals, buffers_.final, part_.fixed.stream[-1], false);
    return top(buffers_.final, part_.tokens.last_rows);
  }

 private:
  std::int32_t count(bool last_only) const { return last_only ? part_.tokens.last_rows : part_.tokens.rows; }
  kernels::Deltas deltas() const {
    return {floats(buffers_.deltas), buffers_.deltas.stride(0), model_.d_model};
  }

  Table<float> keep_table(const std::vector<std::string>& names, bool live_at_named) const {
    return context_.table(part_.packing.by_row<float>([&](int prompt, int position) {
      const Pair& pair = part_.pairs[prompt];
      bool named = false;
      for (const std::string& name : names) {
        const auto found = pair.positions.find(name);
        if (found == pair.positions.end())
          throw InputError(std::format("row {} has no position {:?}", pair.row, name));
        named = named || found->second == position;
      }
      return named == live_at_named ? 1.F : 0.F;
    }));
  }

  void add(MixList& list, const Member& member, const Mixture& mixture, std::int64_t out) const {
    list.jobs.push_back({static_cast<std::int32_t>(list.terms.size()),
                         static_cast<std::int32_t>(mixture.terms.size()), count(mixture.last_only), out});
    list.rows = std::max(list.rows, count(mixture.last_only));
    for (const MixTerm& term : mixture.terms) {
      list.terms.push_back({member.slot(term.slot), term.sign,
                            term.scale < 0 ? term.scale : term.scale + member.scale_offset});
    }
  }

  void mix(MixList& list, const Tensor& out, const Tensor& fixed, bool normalise) {
    if (list.jobs.empty()) return;
    const MixGroups groups = list.group(context_.tuning.mix_slots);
    context_.run(kernels::Mix{.deltas = deltas(),
                              .scales = rows(buffers_.scales),
                              .terms = context_.table(list.terms).data(),
                              .jobs = context_.table(list.jobs).data(),
                              .pieces = context_.table(groups.pieces).data(),
                              .group_jobs = groups.jobs_each,
                              .group_pieces = groups.pieces_each,
                              .slots = context_.table(groups.prefetched).data(),
                              .slot_count = static_cast<int>(groups.prefetched.size()),
                              .fixed = part_.fixed_rows(fixed),
                              .normalise = normalise,
                              .norm = context_.norm(),
                              .out = operand(out)},
                 {list.rows, std::ssize(list.jobs) / groups.jobs_each,
                  std::int64_t{groups.jobs_each} * kernels::Mix::pitch(model_.d_model)});
  }

  void update_totals(int layer, Stage LayerSchedule::* stage) {
    MixList totals;
    for (const Member& member : members_) {
      for (const Mixture& total : (member.schedule->layers[layer].*stage).total) {
        add(totals, member, total, member.slot(total.out) * buffers_.deltas.stride(0));
      }
    }
    mix(totals, buffers_.deltas, {}, false);
  }

  void multiply(const Tensor& a, const Tensor& b, const Tensor& c, const FactorsByExtent& factors,
                ProductMode mode = {}) {
    for (const int last_only : {0, 1}) {
      if (factors[last_only].empty()) continue;
      context_.multiply(top(a, count(last_only != 0)), b, top(c, count(last_only != 0)), factors[last_only],
                        mode);
    }
  }

  // [count, rows · d_model]
  Tensor own_slots(const Member& member, int first, std::int64_t count) const {
    return buffers_.deltas.narrow(0, member.slot(first), count).flatten(1);
  }

  void sum_densely(const Member& member, const DenseSums& dense) {
    if (dense.weights.empty()) return;
    const Tensor weights = context_.table(dense.weights).tensor().view({-1, dense.slots});
    context_.multiply(weights, own_slots(member, member.shared, dense.slots),
                      own_slots(member, dense.out, weights.size(0)));
  }

  // Fills `projections` with the members' q, k and v in turn.
  void project(int layer) {
    update_totals(layer, &LayerSchedule::attention);
    MixList inputs;
    FactorsByExtent factors;
    std::vector<kernels::PrepareHeads::Job> jobs;
    for (const Member& member : members_) {
      const LayerSchedule& steps = member.schedule->layers[layer];
      sum_densely(member, steps.dense);
      for (const Projection& projection : steps.projections) {
        factors[projection.last_only ? 1 : 0].push_back(
            {std::ssize(inputs.jobs) + projection.input, projection.column, std::ssize(jobs)});
        jobs.push_back({projection.column, count(projection.last_only)});
      }
      for (const Mixture& input : steps.attention.inputs) {
        add(inputs, member, input, std::ssize(inputs.jobs) * buffers_.inputs.stride(0));
      }
    }
    if (jobs.empty()) return;
    mix(inputs, buffers_.inputs, part_.fixed.stream[2 * layer], true);
    const Tensor& qkv = context_.weights().layers[layer].qkv;
    multiply(buffers_.inputs, by_head(qkv, model_.d_head), buffers_.projections, factors);
    context_.run(kernels::PrepareHeads{context_.head_stage(layer, part_.tokens, 1),
                                       rows(buffers_.projections), rows(buffers_.projections),
                                       buffers_.projections.stride(0), context_.table(jobs).data()},
                 {inputs.rows, std::ssize(jobs)});
  }

  void take_given(kernels::Difference kernel, const std::vector<kernels::Difference::Job>& jobs) {
    const Table<kernels::Difference::Job> table = context_.table(jobs);
    kernel.jobs = table.data();
    context_.run(kernel, {part_.tokens.rows, std::ssize(jobs)});
  }

  // Writes each head's difference to its slot.
  void attend(int layer) {
    std::vector<kernels::Attend::Job> jobs;
    std::vector<kernels::Difference::Job> given;
    FactorsByExtent factors;
    std::int64_t first_projection = 0;
    const auto projection = [&, first = floats(buffers_.projections)](int index) {
      return index == HeadStep::kFixed ? nullptr
                                       : first + (first_projection + index) * buffers_.projections.stride(0);
    };
    for (const Member& member : members_) {
      const LayerSchedule& steps = member.schedule->layers[layer];
      for (const HeadStep& step : steps.heads) {
        factors[step.node.last_only ? 1 : 0].push_back(
            {std::ssize(jobs), step.head, member.slot(step.node.slot)});
        const std::int64_t out = std::ssize(jobs) * buffers_.z_deltas.stride(0);
        if (step.node.given) given.push_back({step.head * model_.d_head, count(step.node.last_only), out});
        jobs.push_back({step.head, step.node.given ? 0 : count(step.node.last_only),
                        projection(step.projections[0]), projection(step.projections[1]),
                        projection(step.projections[2]), out, member.keep_of(step.node.source)});
      }
      first_projection += std::ssize(steps.projections);
    }
    if (jobs.empty()) return;
    take_given(part_.z_difference(layer, buffers_.z_deltas), given);
    context_.run(kernels::Attend{.shape = context_.attention(layer, part_.tokens, 1, part_.fixed.qkv[layer]),
                                 .jobs = context_.table(jobs).data(),
                                 .own_stride = model_.d_head,
                                 .out = operand(buffers_.z_deltas),
                                 .fixed_z = part_.fixed_rows(part_.fixed.z[layer])},
                 {count(factors[0].empty()), std::ssize(jobs),
                  kernels::Attend::scratch(context_.head_layout(), part_.tokens.longest)});
    multiply(buffers_.z_deltas,
             context_.weights().layers[layer].output.unflatten(0, {model_.heads, model_.d_head}),
             buffers_.deltas, factors);
  }

  // Readies the terms that kernels::SubsetScales describes.
  void apply_post_norm(int layer) {
    MixList subsets;
    std::vector<kernels::WeighSlots::Job> slots{{head_sum_slot(layer), count(false)}};
    for (const Member& member : members_) {
      const LayerSchedule& steps = member.schedule->layers[layer];
      for (const Mixture& subset : steps.subsets)
        add(subsets, member, subset, member.scale_offset + subset.out);
      for (const HeadStep& step : steps.heads)
        slots.push_back({member.slot(step.node.slot), count(step.node.last_only)});
    }
    if (subsets.jobs.empty()) return;
    const kernels::Rows fixed = part_.fixed_rows(part_.fixed.head_sums[layer]);
    context_.run(kernels::SubsetScales{deltas(), context_.table(subsets.terms).data(),
                                       context_.table(subsets.jobs).data(), fixed, context_.norm(),
                                       rows(buffers_.scales)},
                 {subsets.rows, std::ssize(subsets.jobs), model_.d_model});
    context_.run(kernels::Blend{model_.d_model, operand(buffers_.deltas[head_sum_slot(layer)]), fixed},
                 {count(false)});
    context_.run(kernels::WeighSlots{deltas(), context_.attention_output(layer).post_norm,
                                     context_.table(slots).data()},
                 {count(false), std::ssize(slots)});
  }

  void run_mlp(int layer) {
    update_totals(layer, &LayerSchedule::mlp);
    MixList inputs;
    std::vector<kernels::OutputDelta::Job> jobs;
    std::vector<kernels::Difference::Job> given;
    std::int32_t stacked = 0;
    for (const Member& member : members_) {
      const LayerSchedule& steps = member.schedule->layers[layer];
      if (!steps.mlp_node) continue;
      const NodeStep& node = *steps.mlp_node;
      if (node.given) {
        given.push_back({0, count(node.last_only), member.slot(node.slot) * buffers_.deltas.stride(0)});
        continue;
      }
      add(inputs, member, steps.mlp.inputs.front(), stacked * buffers_.mlp_input.stride(0));
      jobs.push_back({stacked, count(node.last_only), deltas().at(member.slot(node.slot), 0),
                      member.keep_of(node.source)});
      stacked += count(node.last_only);
    }
    take_given(part_.mlp_difference(layer, buffers_.deltas), given);
    if (jobs.empty()) return;
    const Tensor& fixed = part_.fixed.stream;
    const Tensor hidden = top(buffers_.hidden, stacked);
    mix(inputs, buffers_.mlp_input, fixed[mlp_stream(model_, layer)], true);
    context_.multiply(top(buffers_.mlp_input, stacked), context_.weights().layers[layer].mlp_in, hidden);
    finish_mlp(context_, layer, hidden, buffers_.activated, buffers_.product);
    context_.run(kernels::OutputDelta{context_.mlp_output(layer), rows(buffers_.product),
                                      part_.fixed_rows(fixed[2 * layer + 1]),
                                      part_.fixed_rows(fixed[2 * layer + 2]), context_.table(jobs).data()},
                 {inputs.rows, std::ssize(jobs)});
  }

  Context& context_;
  const Architecture& model_;
  const Part& part_;
  PassBuffers buffers_;
  std::vector<Member> members_;
};

}  // namespace

Tensor run_patched_pass(Context& context, const Part& part, std::span<const Schedule* const> schedules) {
  PassExtent extent;
  for (const Schedule* schedule : schedules) extent = extent.with(*schedule);
  return PatchedPass(context, part, schedules,
                     context.workspace.lay_out<PassBuffers>(context.model(), extent, part.tokens.rows))
      .run();
}

}  // namespace circuitsweep::engine
