#include "plan/keys.h"

#include <map>
#include <set>

#include "base/files.h"
#include "base/text.h"
#include "job/key_table.h"
#include "plan/planning.h"

namespace circuitsweep::testing {
namespace {

namespace fs = std::filesystem;
using ResultKeys = Planning;

std::string text_of(const fs::path& file) { return read_file(file, 1 << 20); }

// These values are from a folder that 83ff094 wrote for this job. If one changes, no earlier run resumes.
TEST_F(ResultKeys, AreThoseOfTheFirstRelease) {
  fs::copy(source_path("tests/cli/folder-83ff094"), path(""),
           fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  const Plan corrected = plan_of(text_of(path("job.yaml")), {"datasets.keep=all", "circuits.eap-ig.sizes=50%",
                                                             "circuits.eap-ig.levels=edge",
                                                             "interventions=[knockout, mean-positional]"});
  const Plan plan = make_plan(corrected.inputs, {}, Corrections());
  EXPECT_THAT(model_key(*plan.inputs, 0), ::testing::StartsWith("15ea7d9b"));
  EXPECT_THAT(plan.evaluated_rows(plan.cells[{0}]).key, ::testing::StartsWith("4c52c58b"));
  std::vector<std::string> discovered;
  for (const ScoreSource& source : plan.scores) {
    if (source.discovered()) discovered.push_back(source.key);
  }
  EXPECT_THAT(discovered, ::testing::UnorderedElementsAre("517d1f6ac5dcd28178393ae69ef57436",
                                                          "9719f5fd473c41717dfd0d01d679f963",
                                                          "af02fc0fb52d45d7098ac920340d12d2"));

  const auto key = [&](std::optional<Index<Trial>> trial) { return plan.trials[trial.value()].key; };
  const auto first_cell = [&](std::uint32_t circuit) {
    return plan.cells[plan.series[{circuit}].first_cell];
  };
  EXPECT_EQ(key(plan.anchors[first_cell(0).anchors].clean), "a594df5b21a235c4923d6ee0df9c8a40");
  EXPECT_EQ(key(plan.anchors[first_cell(0).anchors].full), "48d8cac2149bc30685d931b136b7a327");
  EXPECT_EQ(key(first_cell(0).raw), "3f1ea96dca364199a070b2d26a62fd7f");  // eap-ig
  EXPECT_EQ(key(plan.extras_of(first_cell(0)).random.at(1)), "3ff187b2eea9a69f2f5b25e22c18b726");
  EXPECT_EQ(key(plan.cells[{1}].raw), "988d06f5c79822b78aa5d4f021004911");  // the same under mean-positional
  EXPECT_EQ(key(first_cell(3).raw), "9b6609409eec5facbd0147fbb6babc17");    // magnitude
  EXPECT_EQ(key(first_cell(4).raw), "2b7ca91bcb92eac317d1a0574e16c8fc");    // random
  EXPECT_EQ(plan.main_trial(first_cell(4)).inputs_key, "ab7d63f2debe296b1bd3adfb056514dc");
  EXPECT_EQ(key(first_cell(5).raw), "90162e17a9e51ebf0f430e32f48e25f8");  // a file of scores
  EXPECT_EQ(key(first_cell(6).raw), "f5e5471e073d331f582ffa3e0fb2aabe");  // a file circuit
  EXPECT_EQ(key(plan.extras_of(first_cell(6)).without.at(2)), "67e19c364f46f0240e592437380753fe");
  EXPECT_EQ(fingerprint(plan), "4a1515cc8398866e23b832b7858b21ea");

  // The corrections change only the cells that take a mean or rank the file's few scores.
  for (const auto [before, after] : std::views::zip(plan.cells, corrected.cells)) {
    const Method method = plan.entry_of(plan.series[before.series]).method;
    const bool takes_mean =
        method == Method::Eap || plan.intervention_of(before).fill == Fill::MeanPositional;
    EXPECT_EQ(plan.main_trial(before).key != corrected.main_trial(after).key,
              takes_mean || method == Method::Scores);
  }
}

TEST_F(ResultKeys, CoverEveryFieldOfAPairButItsRow) {
  const Pair original = random_pairs({.count = 1}).front();
  const auto key_after = [&](void (*change)(Pair&)) {
    Pair pair = original;
    change(pair);
    return key_of(std::array<const Pair*, 1>{&pair});
  };
  const std::string unchanged = key_after([](Pair&) {});
  EXPECT_EQ(key_after([](Pair& pair) { ++pair.row; }), unchanged);
  const std::set keys{unchanged,
                      key_after([](Pair& pair) { ++pair.clean.back(); }),
                      key_after([](Pair& pair) { ++pair.corrupted.back(); }),
                      key_after([](Pair& pair) { ++pair.correct.back(); }),
                      key_after([](Pair& pair) { ++pair.incorrect.back(); }),
                      key_after([](Pair& pair) { pair.has_bos = !pair.has_bos; }),
                      key_after([](Pair& pair) { pair.group += "x"; }),
                      key_after([](Pair& pair) { --pair.positions.at("end"); }),
                      key_after([](Pair& pair) { pair.spans["end"] = {}; }),
                      key_after([](Pair& pair) { pair.spans["end"].corrupted.count = 2; }),
                      key_after([](Pair& pair) { pair.clean.push_back(3); }),
                      key_after([](Pair& pair) {
                        pair.clean.push_back(3);
                        pair.answers.shared = 1;
                      })};
  EXPECT_EQ(keys.size(), 12);
  EXPECT_EQ(key_after([](Pair& pair) { pair.answers.correct = {{3, 4}}; }), unchanged);
}

TEST_F(ResultKeys, FollowTheBytesOfTheWeightsAndNotTheirFolder) {
  const auto key = [&](const std::string& model) {
    return fingerprint(plan_of("{models: " + model + ", datasets: pairs.jsonl, examples: all}"));
  };
  fs::copy(path("gpt2"), path("copy"));
  EXPECT_EQ(key("copy"), key("gpt2"));
  std::string weights = text_of(path("copy/model.safetensors"));
  weights.back() ^= 1;
  write("copy/model.safetensors", weights);
  EXPECT_NE(key("copy"), key("gpt2"));
}

TEST_F(ResultKeys, OfATrainingFollowWhatItsMethodReads) {
  const auto changes_key = [&](const std::string& method, const std::string& setting) {
    const auto key = [&](const Settings& settings) {
      const Plan plan =
          plan_of("{models: gpt2, datasets: pairs.jsonl, sizes: 5, examples: all, circuits: " + method + "}",
                  settings);
      return plan.scores[{0}].key;
    };
    return key({}) != key({setting});
  };
  for (const std::string method : {"fit", "mattr", "edge-pruning", "acdc"}) {
    SCOPED_TRACE(method);
    EXPECT_EQ(changes_key(method, "seeds=1"), method != "acdc");
    EXPECT_EQ(changes_key(method, "datasets.metric=prob_diff"), method == "fit" || method == "mattr");
    EXPECT_EQ(changes_key(method, "sizes=6"), method == "edge-pruning");
    EXPECT_FALSE(changes_key(method, "interventions=zero"));
    EXPECT_TRUE(method == "acdc" || changes_key(method, "circuits.steps=70"));
  }
}

TEST_F(ResultKeys, CoverTheWholeAnswersOnlyWhereTheyAreRead) {
  for (const std::string last : {"5", "6"})
    write(last + ".jsonl",
          R"({"clean": [1, 7, 9], "corrupted": [1, 8, 9], "incorrect_idx": [[3, 2]], "correct_idx": [[4, )" +
              last + "]]}");
  for (const std::string metric : {"logit_diff", "logprob_diff"}) {
    const Plan plan = plan_of(
        "{models: gpt2, datasets: [5.jsonl, 6.jsonl], circuits: [eap, fit], sizes: 5, examples: all, maps: "
        "heads}",
        {"datasets.5.metric=" + metric, "datasets.6.metric=" + metric});
    const std::uint32_t copies = metric == "logit_diff" ? 1 : 2;
    EXPECT_EQ(plan.scores.size(), 2 * copies);
    EXPECT_EQ(plan.trials.size(), (4 + 2 + 12) * copies);  // the anchors, the circuits and the heads
    ASSERT_EQ(plan.blocks.size(), 2);
    EXPECT_EQ(plan.blocks[{0}].reference_key, plan.blocks[{1}].reference_key);
  }
}

// Two values of a job key, and the other settings that it needs in order to matter.
struct KeyChange {
  std::string from;  // if empty, the key is left out
  std::string to;
  Settings context;
};

std::map<std::string, KeyChange> key_changes() {
  const std::string text = "models.path=text";
  const std::string sentences = "datasets.path=sentences.csv";
  const std::string task = "datasets={task: ioi, misaligned: drop}";
  const std::string pattern =
      R"({clean: "A {w1}", corrupted: "B {w1}", correct: " John", incorrect: " Mary"})";
  const Settings templates{text, "examples=all",
                           "datasets={task: template, words: {w: [x, y]}, templates: [" + pattern + "]}"};
  const std::string two_models = "models=[gpt2, llama]";
  const std::string two_datasets = "datasets=[pairs.jsonl, other.jsonl]";
  const std::string scores = "circuits={scores: scores.json}";
  return {
      {"levels", {"edge", "node"}},
      {"rankings", {"absolute", "signed"}},
      {"sizes", {"5", "6"}},
      {"interventions", {"patching", "knockout"}},
      {"maps", {"heads", "values", {"circuits=[]"}}},
      {"seeds", {"0", "1"}},
      {"examples", {"{discover: 6, evaluate: 6}", "{discover: 7, evaluate: 6}"}},
      {"random_circuits", {"1", "2"}},
      {"threshold", {"0.5", "0.6"}},
      {"criterion", {"score", "ratio"}},
      {"dtype", {"float32", "bfloat16"}},
      {"device", {"cpu", "cuda"}},
      {"cache", {"off", "{path: cache}"}},
      {"models", {"gpt2", "llama"}},
      {"datasets", {"pairs.jsonl", "other.jsonl"}},
      {"circuits", {"eap", "random"}},
      {"models.name", {"a", "b"}},
      {"models.path", {"gpt2", "llama"}},
      {"models.dtype", {"float32", "bfloat16"}},
      {"models.prompt", {"{before: A}", "{before: B}", {text, sentences, "examples=all"}}},
      {"datasets.name", {"a", "b"}},
      {"datasets.task", {"", "mmlu", {text, "datasets.path=pair-or-question.jsonl", "examples=all"}}},
      {"datasets.path", {"pairs.jsonl", "other.jsonl"}},
      {"datasets.discover_path", {"pairs.jsonl", "other.jsonl"}},
      {"datasets.columns",
       {"{corrupted: corrupted}", "{corrupted: spare}", {text, sentences, "examples=all"}}},
      {"datasets.bos", {"true", "false", {text, sentences, "examples=all"}}},
      {"datasets.misaligned", {"error", "drop", {text, "datasets.path=misaligned.csv", "examples=all"}}},
      {"datasets.invalid", {"error", "drop", {text, "datasets.path=misaligned.csv", "examples=all"}}},
      {"datasets.answer_space", {"keep", "add", {text, "datasets.path=bare.csv", "examples=all"}}},
      {"datasets.corruption", {"abc", "swap", {text, task}}},
      {"datasets.shots", {"0", "1", {text, "datasets={task: mmlu, path: questions.csv}", "examples=all"}}},
      {"datasets.templates", {"[" + pattern + "]", "[" + replace_all(pattern, "B ", "C ") + "]", templates}},
      {"datasets.words", {"{w: [x, y]}", "{w: [x, z]}", templates}},
      {"datasets.metric", {"logit_diff", "prob_diff", {"datasets.metrics=logit_diff"}}},
      {"datasets.metrics", {"logit_diff", "accuracy", {"datasets.metric=logit_diff"}}},
      {"datasets.mean_over", {"clean", "corrupted", {"interventions=mean"}}},
      {"datasets.align", {"start", "end", {"interventions=mean-positional", "examples=all"}}},
      {"datasets.keep", {"all", "correct"}},
      {"datasets.role", {"task", "control", {two_datasets}}},
      {"datasets.models", {"gpt2", "llama", {two_models}}},
      {"circuits.name", {"a", "b"}},
      {"circuits.method", {"eap-ig", "eap-ig-activations"}},
      {"circuits.steps", {"2", "3"}},
      {"circuits.batch", {"2", "3", {"circuits=fit"}}},
      {"circuits.rate", {"0.1", "0.2", {"circuits=mattr"}}},
      {"circuits.tau", {"0.1", "0.2", {"circuits=acdc"}}},
      {"circuits.against", {"corrupted", "zero"}},
      {"circuits.found_on", {"{dataset: pairs}", "{dataset: other}", {two_datasets}}},
      {"circuits.scores", {"scores.json", "other-scores.json", {scores}}},
      {"circuits.helpful", {"positive", "negative", {scores}}},
      {"circuits.file", {"circuit.json", "other-circuit.json", {"circuits={file: circuit.json}"}}},
      {"circuits.minimality", {"false", "true"}},
      {"circuits.models", {"gpt2", "llama", {two_models}}},
      {"circuits.datasets", {"pairs", "other", {two_datasets}}},
      {"circuits.levels", {"edge", "node"}},
      {"circuits.sizes", {"5", "6"}},
      {"circuits.random_circuits", {"1", "2"}},
  };
}

class JobKeys : public Planning {
 protected:
  JobKeys() {
    write("other.jsonl", as_json_lines(random_pairs({.count = 20, .seed = 1})));
    write("circuit.json", R"({"nodes": ["m0"]})");
    write("other-circuit.json", R"({"nodes": ["m1"]})");
    const std::string scores = text_of(source_path("tests/cli/folder-83ff094/scores.json"));
    write("scores.json", scores);
    write("other-scores.json", replace_all(scores, "0.75", "0.8"));
    const std::string sentences =
        "clean,corrupted,spare,correct,incorrect\nA gave it to,B gave it to,C gave it to, John, Mary\n";
    write("sentences.csv", sentences);
    write("misaligned.csv", sentences + "A gave it to,B gave it to him to,C, John, Mary\n");
    write("bare.csv", "clean,corrupted,correct,incorrect\nA gave it:,B gave it:,John,Mary\n");
    write("questions.csv", "One?,a,b,c,d,A\nTwo?,a,b,c,d,B\nThree?,a,b,c,d,C\n");
    write("pair-or-question.jsonl",
          R"({"clean": "A gave it to", "corrupted": "B gave it to", "correct": " John",)"
          R"("incorrect": " Mary", "question": "One?", "choices": ["a", "b", "c", "d"], "answer": 0})");
    // A model that can read text. Planning needs no weights, so it has none.
    fs::create_directory(path("text"));
    write("text/config.json", R"({"model_type": "gpt2", "n_layer": 2, "n_head": 2, "n_embd": 8,
                                  "n_positions": 512, "vocab_size": 600})");
    write("text/tokenizer.json", text_of(source_path("tests/tokenizer/fixtures/gpt2.json")));
    write("text/tokenizer_config.json", R"({"bos_token": "<s>"})");
  }

  struct TrialKeys {
    std::set<std::string> all;
    std::set<std::string> of_circuits;
  };

  TrialKeys keys_with(const std::string& key, const std::string& value, Settings settings) const {
    // In a list of several entries, the first entry gets the value.
    if (!value.empty()) settings.push_back(replace_all(key, ".", ".0.") + '=' + value);
    const Plan plan = plan_of(R"({models: gpt2, datasets: pairs.jsonl, circuits: eap-ig, sizes: 5,
                                  examples: {discover: 6, evaluate: 6}})",
                              settings);
    TrialKeys keys;
    for (const Trial& trial : plan.trials) keys.all.insert(trial.key);
    for (const Cell& cell : plan.cells) keys.of_circuits.insert(plan.main_trial(cell).key);
    return keys;
  }
};

// A new job key fails this test until key_changes() shows that it has the effect which its row declares.
TEST_F(JobKeys, ChangeTheTrialKeysAsTheirTableDeclares) {
  const std::map<std::string, KeyChange> changes = key_changes();
  EXPECT_EQ(changes.size(), declared_keys().size());
  for (const auto& [name, effect] : declared_keys()) {
    SCOPED_TRACE(name);
    ASSERT_TRUE(changes.contains(name)) << "add two values of this key to key_changes()";
    const auto& [from, to, context] = changes.at(name);
    TrialKeys before;
    const std::string refusal = input_error([&] { before = keys_with(name, from, context); });
    EXPECT_EQ(refusal == "no error", from != "error") << refusal;  // `error` refuses the file
    const TrialKeys after = keys_with(name, to, context);
    switch (effect) {
      case KeyEffect::HashedByTable:
      case KeyEffect::HashedByPlan:
        for (const std::string& key : after.of_circuits) EXPECT_FALSE(before.all.contains(key));
        break;
      case KeyEffect::Selects:
        EXPECT_NE(after.all, before.all);
        break;
      case KeyEffect::NoResult:
        EXPECT_EQ(after.all, before.all);
        break;
    }
  }
}

}  // namespace
}  // namespace circuitsweep::testing
