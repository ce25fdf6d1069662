#pragma once

#include <span>
#include <string>
#include <string_view>

#include "plan/plan.h"

// A key is a hash of all that determines a result. Results with equal keys are computed once, and the keys
// name the stored files, so a key's value must never change: hash a new field only if it is not at its
// default. keys.cpp unpacks each struct that it hashes, so that a new field is a compile error there.
namespace circuitsweep {

// Part of a model's key, and so of the key of every stored result. Raise it only if results change by more
// than rounding, since no earlier run then resumes.
inline constexpr int kNumericsVersion = 1;
// Part of the keys of the activation cache alone. Raise it if the bits of the reference runs change.
inline constexpr int kRoundingVersion = 6;
// Part of the keys of a method's trained scores and checkpoints. Raise a method's version with any change to
// its algorithm, to its checkpoint's layout, or to how its steps are cut into microbatches. The defaults of
// `steps`, `batch` and `rate` are hashed by value, and need no new version. A new version also needs a
// Correction, or folders that hold the method's results are refused.
inline constexpr int kFitVersion = 2;
inline constexpr int kMattrVersion = 1;
inline constexpr int kEdgePruningVersion = 1;
inline constexpr int kAcdcVersion = 1;

std::string model_key(const Inputs& inputs, int model);  // of its weights, its dtype and the kind of device
// The first leaves out the whole answers, so that the results which do not read them keep their keys when a
// job gains a metric that does. The second covers only those, and is empty if no pair has any.
std::string key_of(std::span<const Pair* const> pairs);
std::string answers_key(std::span<const Pair* const> pairs);

// What a result under `metric` depends on besides the sample's key. It is empty if there is nothing.
std::string_view answers_read(const Sample& sample, Metric metric);

std::string key_of(const Circuit& circuit);
std::string key_of(const Scores& scores);

// Each of these returns its argument with the key filled in. What the argument refers to must be in the plan.
Block with_key(const Plan& plan, Block block);
Sample with_key(const Plan& plan, Sample sample);
MeanSource with_key(const Plan& plan, MeanSource source);
ScoreSource with_key(const Plan& plan, ScoreSource source, const CircuitEntry& entry);
Condition with_key(const Plan& plan, Condition condition);
SliceGroup with_key(const Sample& sample, SliceGroup group);
Trial with_key(const Plan& plan, Trial trial);

// Of every cell's inputs. Ranks and shards compare it, to be sure that they run the same plan.
std::string fingerprint(const Plan& plan);

}  // namespace circuitsweep
