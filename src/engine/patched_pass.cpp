#include "engine/patched_pass.h"

#include <format>
#include <map>
#include <ranges>

#include "circuitsweep/error.h"
#include "engine/attention.h"
#include "engine/mix_list.h"
#include "engine/sublayer.h"

namespace circuitsweep::engine {
namespace {

// One circuit of a pass. Its schedule numbers slots and scales as if the circuit ran alone.
struct PassCircuit {
  const Schedule* schedule;
  int first_private_slot;
  int slot_offset;
  int scale_offset;
  std::map<int, Table<float>> keep;  // for each source with named positions: 1 on the rows where it is live

  const LayerSchedule& layer(const Sublayer& sublayer) const { return schedule->layers[sublayer.layer]; }
  int slot(int local) const {
    if (is_borrowed(local)) return -local;
    return local < first_private_slot ? local : local + slot_offset;
  }
  const float* keep_of(int source) const {
    const auto found = keep.find(source);
    return found == keep.end() ? nullptr : found->second.data();
  }
};

class PatchedPass {
 public:
  PatchedPass(Context& context, const TokenBatch& batch, std::span<const Schedule* const> schedules,
              PassBuffers buffers)
      : context_(context),
        model_(context.model()),
        batch_(batch),
        pass_{.tokens = batch.tokens, .base_qkv = batch.base.run.qkv},
        buffers_(std::move(buffers)) {
    PassExtent before;
    for (const Schedule* schedule : schedules) {
      circuits_.push_back({.schedule = schedule,
                           .first_private_slot = shared_slots(model_),
                           .slot_offset = static_cast<int>(before.slots),
                           .scale_offset = static_cast<int>(before.scales)});
      for (const auto& [source, names] : schedule->positions)
        circuits_.back().keep[source] = keep_table(names, schedule->live_at_named);
      before = before.with(*schedule);
    }
  }

  Tensor run() {
    context_.run(batch_.difference(std::nullopt, buffers_.deltas[kInputSlot]), {.rows = pass_.rows()});
    for (const PassCircuit& circuit : circuits_) {
      for (const auto [depth, slot] : circuit.schedule->streams) {
        context_.add(batch_.changed.stream(depth), batch_.base.stream(depth),
                     buffers_.deltas[circuit.slot(slot)], /*b_weight=*/-1);
      }
    }
    // A dense product reads slots that nothing has written. They could hold NaN, which a weight of 0 keeps.
    for (const PassCircuit& circuit : circuits_)
      zero(slot_matrix(circuit, circuit.first_private_slot, circuit.schedule->dense_slots));
    for (const Sublayer& sublayer : sublayers(model_)) {
      switch (sublayer.kind) {
        case Sublayer::Kind::Attention:
          project_heads(sublayer);
          run_heads(sublayer);
          if (model_.post_norms) prepare_subsets(sublayer);
          break;
        case Sublayer::Kind::Mlp:
          run_mlp(sublayer);
          break;
      }
    }
    // The logits are needed only at last tokens, so they never update the running total.
    MixList finals;
    for (const auto [index, circuit] : std::views::enumerate(circuits_)) {
      for (const SlotSum& sum : circuit.schedule->logits.sums)
        add_sum(finals, circuit, sum, index * buffers_.final.stride(0));
    }
    mix(finals, {.base = batch_.base.stream(Depth::last(model_)), .out = operand(buffers_.final)});
    return top(buffers_.final, batch_.tokens.last_rows);
  }

 private:
  kernels::Deltas deltas() const {
    return {
        .data = floats(buffers_.deltas), .slot_stride = buffers_.deltas.stride(0), .width = model_.d_model};
  }

  // Consecutive private slots of a circuit, as a matrix [count, rows · d_model].
  Tensor slot_matrix(const PassCircuit& circuit, int first, std::int64_t count) const {
    return buffers_.deltas.narrow(0, circuit.slot(first), count).flatten(1);
  }

  Table<float> keep_table(const std::vector<std::string>& names, bool live_at_named) const {
    return context_.table(batch_.packing.by_row<float>([&](int prompt, int position) {
      const Target& target = batch_.targets[prompt];
      bool named = false;
      for (const std::string& name : names) {
        const std::optional<Span> span = target.named_span(name, batch_.side);
        if (!span) throw InputError(std::format("row {} has no position {:?}", target.pair->row + 1, name));
        named = named || span->contains(position);
      }
      return named == live_at_named ? 1.F : 0.F;
    }));
  }

  // Adds a job to `list`, with the circuit's slots and scales renumbered for this pass.
  void add_sum(MixList& list, const PassCircuit& circuit, const SlotSum& sum, std::int64_t out) const {
    list.jobs.push_back({.first_term = static_cast<std::int32_t>(list.terms.size()),
                         .terms = static_cast<std::int32_t>(sum.terms.size()),
                         .rows = batch_.rows_at(sum.need),
                         .out = out});
    for (kernels::MixTerm term : sum.terms) {
      term.slot = circuit.slot(term.slot);
      if (term.scale != kernels::MixTerm::kUnscaled) term.scale += circuit.scale_offset;
      list.terms.push_back(term);
    }
  }

  struct MixEnds {
    kernels::Rows base;  // what each sum starts from, if anything
    bool normalise = false;
    kernels::Operand out;
  };

  void mix(MixList& list, const MixEnds& ends) {
    if (list.jobs.empty()) return;
    const MixGroups groups = list.group(context_.tuning.mix_slots);
    context_.run(kernels::Mix{.deltas = deltas(),
                              .scales = rows_of(buffers_.scales),
                              .terms = context_.table(list.terms).data(),
                              .jobs = context_.table(list.jobs).data(),
                              .pieces = context_.table(groups.pieces).data(),
                              .group_jobs = groups.jobs_each,
                              .group_pieces = groups.pieces_each,
                              .slots = context_.table(groups.prefetched).data(),
                              .slot_count = static_cast<int>(groups.prefetched.size()),
                              .base = ends.base,
                              .normalise = ends.normalise,
                              .norm = context_.norm(),
                              .out = ends.out},
                 {.rows = rows_of_jobs(list.jobs),
                  .jobs = std::ssize(list.jobs) / groups.jobs_each,
                  .scratch = std::int64_t{groups.jobs_each} * kernels::Mix::pitch(model_.d_model)});
  }

  // Writes the normalised inputs of a sublayer's destinations to `out`.
  void mix_inputs(const Sublayer& sublayer, MixList& inputs, const Tensor& out) {
    mix(inputs, {.base = batch_.base.stream(sublayer.input), .normalise = true, .out = operand(out)});
  }

  void update_totals(const Sublayer& sublayer, Inputs LayerSchedule::* inputs) {
    MixList totals;
    for (const PassCircuit& circuit : circuits_) {
      if (const std::optional<SlotSum>& total = (circuit.layer(sublayer).*inputs).new_total)
        add_sum(totals, circuit, *total, circuit.slot(total_slot(model_)) * buffers_.deltas.stride(0));
    }
    mix(totals, {.out = operand(buffers_.deltas)});
  }

  // Writes the differences of the nodes that are not computed to `out`.
  void take_from_reference(const Sublayer& sublayer, const std::vector<kernels::Difference::Job>& jobs,
                           const Tensor& out) {
    if (jobs.empty()) return;
    const Table<kernels::Difference::Job> table = context_.table(jobs);
    kernels::Difference kernel = batch_.difference(sublayer, out);
    kernel.jobs = table.data();
    context_.run(kernel, {.rows = rows_of_jobs(jobs), .jobs = std::ssize(jobs)});
  }

  // Fills `projections` with each circuit's q, k and v in turn.
  void project_heads(const Sublayer& sublayer) {
    const PassBuffers::Attention& buffers = buffers_.attention;
    update_totals(sublayer, &LayerSchedule::attention);
    MixList inputs;
    FactorsByRows products;
    std::vector<kernels::PrepareHeads::Job> jobs;
    for (const PassCircuit& circuit : circuits_) {
      const LayerSchedule& work = circuit.layer(sublayer);
      if (work.dense) {
        const Tensor weights = context_.table(work.dense->weights).tensor().view({-1, work.dense->slots});
        context_.multiply(weights, slot_matrix(circuit, circuit.first_private_slot, work.dense->slots),
                          slot_matrix(circuit, work.dense->out, weights.size(0)), {Factors{}},
                          {.may_round = context_.operand_type() == at::kBFloat16});
      }
      const std::int64_t first_input = std::ssize(inputs.jobs);
      for (const auto [index, sum] : std::views::enumerate(work.attention.sums))
        add_sum(inputs, circuit, sum, (first_input + index) * buffers.inputs.stride(0));
      for (const Projection& projection : work.projections) {
        const RowSet rows = batch_.rows_at(projection.need);
        products[rows].push_back(
            {.a = first_input + projection.input, .b = projection.column, .c = std::ssize(jobs)});
        jobs.push_back({.column = projection.column, .rows = rows});
      }
    }
    if (jobs.empty()) return;
    mix_inputs(sublayer, inputs, buffers.inputs);
    context_.multiply_by_rows(buffers.inputs, by_head(context_.weights(sublayer).in, model_.d_head),
                              buffers.projections, products);
    context_.run(kernels::PrepareHeads{.settings = head_settings(context_, sublayer, pass_),
                                       .in = rows_of(buffers.projections),
                                       .out = rows_of(buffers.projections),
                                       .job_stride = buffers.projections.stride(0),
                                       .jobs = context_.table(jobs).data()},
                 {.rows = rows_of_jobs(jobs), .jobs = std::ssize(jobs)});
  }

  // Takes the difference of each head's z, and multiplies it by the head's output matrix into the head's
  // slot.
  void run_heads(const Sublayer& sublayer) {
    const PassBuffers::Attention& buffers = buffers_.attention;
    std::vector<kernels::Attend::Job> computed;
    std::vector<kernels::Difference::Job> from_reference;
    FactorsByRows products;
    float* projections = floats(buffers.projections);  // the first of the present circuit's
    const auto projection = [&](int index) {
      return index == HeadWork::kFromBase ? nullptr : projections + index * buffers.projections.stride(0);
    };
    std::int64_t z_index = 0;
    for (const PassCircuit& circuit : circuits_) {
      for (const auto& [node, head, ports] : circuit.layer(sublayer).heads) {
        const RowSet rows = batch_.rows_at(node.need);
        const std::int64_t out = z_index * buffers.z_deltas.stride(0);
        products[rows].push_back({.a = z_index++, .b = head, .c = circuit.slot(node.slot)});
        if (node.from_reference) {
          from_reference.push_back({.column = head * model_.d_head, .rows = rows, .out = out});
        } else {
          computed.push_back({.head = head,
                              .rows = rows,
                              .q = projection(ports[0]),
                              .k = projection(ports[1]),
                              .v = projection(ports[2]),
                              .out = out,
                              .keep = circuit.keep_of(node.source)});
        }
      }
      projections += std::ssize(circuit.layer(sublayer).projections) * buffers.projections.stride(0);
    }
    if (products.empty()) return;
    take_from_reference(sublayer, from_reference, buffers.z_deltas);
    context_.run(kernels::Attend{.shape = attention_shape(context_, sublayer, pass_),
                                 .jobs = context_.table(computed).data(),
                                 .qkv_stride = model_.d_head,
                                 .out = operand(buffers.z_deltas),
                                 .base_z = batch_.base.rows(batch_.base.run.z[sublayer.layer])},
                 {.rows = rows_of_jobs(computed),
                  .jobs = std::ssize(computed),
                  .scratch = kernels::Attend::scratch(head_layout(model_), batch_.tokens.longest)});
    context_.multiply_by_rows(buffers.z_deltas,
                              context_.weights(sublayer).out.unflatten(0, {model_.heads, model_.d_head}),
                              buffers_.deltas, products);
  }

  // Computes the scales and the weighted slots that kernels::SubsetScales describes.
  void prepare_subsets(const Sublayer& sublayer) {
    MixList subsets;
    const int head_sum = head_sum_slot(sublayer.layer);
    std::vector<kernels::WeighSlots::Job> slots{{.slot = head_sum, .rows = batch_.rows_at(Need::Everywhere)}};
    for (const PassCircuit& circuit : circuits_) {
      for (const HeadSubset& subset : circuit.layer(sublayer).subsets)
        add_sum(subsets, circuit, subset.heads, circuit.scale_offset + subset.first_scale);
      for (const HeadWork& head : circuit.layer(sublayer).heads)
        slots.push_back({.slot = circuit.slot(head.node.slot), .rows = batch_.rows_at(head.node.need)});
    }
    if (subsets.jobs.empty()) return;
    const kernels::Rows base = batch_.base.rows(batch_.base.run.head_sums[sublayer.layer]);
    context_.run(
        kernels::SubsetScales{.deltas = deltas(),
                              .terms = context_.table(subsets.terms).data(),
                              .jobs = context_.table(subsets.jobs).data(),
                              .base = base,
                              .norm = context_.norm(),
                              .scales = rows_of(buffers_.scales)},
        {.rows = rows_of_jobs(subsets.jobs), .jobs = std::ssize(subsets.jobs), .scratch = model_.d_model});
    context_.copy(base, buffers_.deltas[head_sum]);
    context_.run(kernels::WeighSlots{.deltas = deltas(),
                                     .weight = floats(context_.weights(sublayer).post_norm),
                                     .jobs = context_.table(slots).data()},
                 {.rows = rows_of_jobs(slots), .jobs = std::ssize(slots)});
  }

  // Stacks the rows of all the circuits, so that each matrix takes one product.
  void run_mlp(const Sublayer& sublayer) {
    const PassBuffers::Mlp& buffers = buffers_.mlp;
    update_totals(sublayer, &LayerSchedule::mlp_input);
    MixList inputs;
    std::vector<kernels::OutputDelta::Job> computed;
    std::vector<kernels::Difference::Job> from_reference;
    std::int32_t stacked = 0;
    for (const PassCircuit& circuit : circuits_) {
      const LayerSchedule& work = circuit.layer(sublayer);
      if (!work.mlp) continue;
      const RowSet rows = batch_.rows_at(work.mlp->need);
      const int slot = circuit.slot(work.mlp->slot);
      if (work.mlp->from_reference) {
        from_reference.push_back({.column = 0, .rows = rows, .out = slot * buffers_.deltas.stride(0)});
        continue;
      }
      add_sum(inputs, circuit, work.mlp_input.sums.front(),
              (stacked - rows.first) * buffers.inputs.stride(0));
      computed.push_back({.product_row = stacked,
                          .rows = rows,
                          .delta = deltas().at(slot, 0),
                          .keep = circuit.keep_of(work.mlp->source)});
      stacked += rows.count;
    }
    take_from_reference(sublayer, from_reference, buffers_.deltas);
    if (computed.empty()) return;
    const SublayerWeights& weights = context_.weights(sublayer);
    mix_inputs(sublayer, inputs, buffers.inputs);
    context_.multiply(top(buffers.inputs, stacked), weights.in, top(buffers.hidden, stacked));
    activate(context_, weights, top(buffers.hidden, stacked), buffers.activated);
    context_.multiply(top(buffers.activated, stacked), weights.out, top(buffers.product, stacked));
    context_.run(kernels::OutputDelta{.settings = output_settings(context_, sublayer),
                                      .product = rows_of(buffers.product),
                                      .base_before = batch_.base.stream(sublayer.before),
                                      .base_after = batch_.base.stream(sublayer.after),
                                      .jobs = context_.table(computed).data()},
                 {.rows = rows_of_jobs(computed), .jobs = std::ssize(computed)});
  }

  Context& context_;
  const Architecture& model_;
  const TokenBatch& batch_;
  Pass pass_;
  PassBuffers buffers_;
  std::vector<PassCircuit> circuits_;
};

}  // namespace

Tensor run_patched_pass(Context& context, const TokenBatch& batch,
                        std::span<const Schedule* const> schedules) {
  PassExtent extent;
  for (const Schedule* schedule : schedules) extent = extent.with(*schedule);
  auto buffers = context.workspace.lay_out<PassBuffers>(context.model(), extent, batch.tokens.rows);
  return PatchedPass(context, batch, schedules, std::move(buffers)).run();
}

}  // namespace circuitsweep::engine
