#include "job/job.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <format>
#include <numeric>

#include "base/files.h"
#include "base/random.h"
#include "base/text.h"
#include "job/key_table.h"
#include "job/syntax.h"
#include "support/support.h"

namespace circuitsweep {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::input_error;

const std::string kLeast = "models: org/model\ndatasets: ioi\n";

const std::string kEveryKey = R"(# line 1
models: [org/model@v2, {name: mine, path: ./step-9, dtype: float32, prompt: {before: "<u>\n", after: " no"}}]
datasets:
  - {task: ioi, corruption: swap, metrics: [accuracy, prob_diff]}
  - {path: data/towns.csv, metric: kl, columns: {corrupted: a.b}, bos: False, misaligned: drop,
     invalid: drop, answer_space: add, mean_over: corrupted, align: end, models: mine}
  - {name: quiz, task: mmlu, path: q.csv, shots: 0, discover_path: d.csv, keep: correct, role: task}
  - name: own
    task: template
    templates: {clean: "{a1} is", corrupted: "{a2} is", correct: " {a1.x}", incorrect: [" {a2.x}", " 007"], group: g}
    words: {a: [no, {x: y}]}
circuits:
  - eap
  - {name: ig10, method: eap-ig, steps: 10, datasets: towns, levels: node, sizes: &few [3, 1.50%],
     against: zero, found_on: {model: mine, dataset: ioi}, minimality: true, random_circuits: 4}
  - {scores: theirs.json, helpful: negative, models: mine, datasets: [ioi], sizes: *few}
  - {name: wang, file: wang.json, models: [org/model@v2]}
  - {method: mattr, steps: 20, batch: 2, rate: 0.1, models: mine, datasets: ioi, levels: edge, sizes: 3}
  - {method: acdc, tau: 0.5, models: mine, datasets: ioi}
levels: [edge, node]
rankings: [signed, greedy]
sizes: [7, mib]
interventions: [restore, knockout-mean]
seeds: [3, 1]
examples: {evaluate: 32}
threshold: 0.7
criterion: ratio
dtype: bfloat16
device: cpu
cache: {path: cache, limit: 1.5 GB}
random_circuits: 2
maps: [heads, residual]
)";

class JobFile : public ::testing::Test {
 protected:
  std::filesystem::path here(const char* name) const { return canonical(folder_.path()) / name; }
  Job read(std::string_view text, const std::vector<std::string>& overrides = {}) const {
    return read_job(folder_.write("job.yaml", text), overrides);
  }
  std::string error(std::string_view text, const std::vector<std::string>& overrides = {}) const {
    return input_error([&] { read(text, overrides); });
  }

 private:
  testing::TemporaryFolder folder_;
};

TEST_F(JobFile, HasTheDocumentedDefaults) {
  EXPECT_EQ(to_json(read(kLeast)), Json::parse(R"({
    "models": [{"name": "org/model", "path": "org/model", "dtype": "float32", "prompt": {"before": "", "after": ""}}],
    "datasets": [{"name": "ioi", "task": "ioi", "bos": true, "misaligned": "error", "invalid": "error",
                  "metric": "logit_diff",
                  "metrics": ["logit_diff"], "mean_over": "clean", "align": "start", "models": ["org/model"],
                  "keep": "all", "role": "task"}],
    "circuits": [{"name": "eap-ig", "method": "eap-ig", "steps": 5, "models": ["org/model"], "datasets": ["ioi"],
                  "against": "corrupted", "minimality": false, "random_circuits": 0,
                  "levels": ["edge"], "sizes": ["0.1%", "0.2%", "0.5%", "1%", "2%", "5%", "10%", "20%", "50%", "100%"]}],
    "rankings": ["absolute"], "interventions": ["patching"], "seeds": [0], "examples": {"discover": 100, "evaluate": 256},
    "threshold": 0.7, "default_threshold": true, "criterion": "score", "device": "auto", "cache": "off"})"));
}

void expect_models_and_datasets(const Job& job, const std::filesystem::path& folder) {
  EXPECT_EQ(job.models[0].source, "org/model@v2");
  EXPECT_EQ(job.models[0].dtype, Precision::BFloat16);
  EXPECT_EQ(job.models[1].source, folder / "step-9");
  EXPECT_EQ(job.models[1].dtype, Precision::Float32);
  EXPECT_EQ(job.models[1].prompt.before + job.models[1].prompt.after, "<u>\n no");

  EXPECT_EQ(job.datasets[0].spec.corruption, "swap");
  EXPECT_EQ(job.datasets[0].metric, Metric::ProbDiff);
  EXPECT_THAT(job.datasets[0].metrics, ElementsAre(Metric::Accuracy, Metric::ProbDiff));
  const DatasetEntry& towns = job.datasets[1];
  EXPECT_EQ(towns.name, "towns");
  EXPECT_EQ(towns.spec.path, folder / "data/towns.csv");
  EXPECT_EQ(towns.spec.columns.at("corrupted"), "a.b");
  EXPECT_TRUE(!towns.spec.bos && !towns.spec.needs_answers && towns.spec.misaligned == Misaligned::Drop);
  EXPECT_TRUE(towns.spec.drop_invalid && towns.spec.add_answer_space == true);
  EXPECT_TRUE(towns.mean_over_corrupted && towns.align_end);
  EXPECT_EQ(job.datasets[2].spec.shots, 0);
  EXPECT_THAT(job.datasets[3].spec.templates.at(0).incorrect, ElementsAre(" {a2.x}", " 007"));
  EXPECT_THAT(job.datasets[3].spec.words.at("a"), ElementsAre(Word{{"", "no"}}, Word{{"x", "y"}}));
}

void expect_circuits_and_settings(const Job& job, const std::filesystem::path& folder) {
  EXPECT_EQ(job.circuits[0].sizes.size(), 11U);
  EXPECT_FALSE(job.circuits[0].applies_to(job.models[0], job.datasets[1]));
  EXPECT_TRUE(job.circuits[0].applies_to(job.models[1], job.datasets[1]));
  EXPECT_EQ(job.circuits[1].steps, 10);
  EXPECT_EQ(job.circuits[2].method, Method::Scores);
  EXPECT_EQ(job.circuits[2].name, "theirs");
  EXPECT_EQ(job.circuits[2].negated, true);
  EXPECT_EQ(job.circuits[1].random_circuits, 4);
  EXPECT_EQ(job.circuits[2].random_circuits, 2);
  EXPECT_EQ(job.circuits[2].sizes.at(1).text(), "1.50%");
  EXPECT_EQ(job.circuits[3].method, Method::File);
  EXPECT_EQ(job.circuits[3].path, folder / "wang.json");
  EXPECT_EQ(count_cells(job), 4U * (9 * 2 * 2 * 11 + 1 * 2 * 2 + 2 * 2 * 2 * 2 + 4 + 2 * 2 * 2));

  EXPECT_THAT(job.seeds, ElementsAre(3, 1));
  EXPECT_EQ(job.examples.evaluate, 32U);
  EXPECT_FALSE(job.default_threshold);
  EXPECT_EQ(job.criterion, Criterion::Ratio);
  EXPECT_EQ(job.device, DeviceKind::Cpu);
  EXPECT_EQ(job.cache->limit, 1'500'000'000U);
}

TEST_F(JobFile, ReadsEveryKeyAndSoDoesItsManifest) {
  const Job job = read(kEveryKey);
  EXPECT_THAT(job.datasets[1].origin, ::testing::EndsWith("job.yaml:5"));
  EXPECT_THAT(job.circuits[0].sizes_origin, ::testing::EndsWith("job.yaml:22"));
  const Job again = job_from_json(Json::parse(to_json(job).dump()), "manifest.json");
  EXPECT_EQ(to_json(again), to_json(job));
  for (const Job& each : {job, again}) {
    expect_models_and_datasets(each, here(""));
    expect_circuits_and_settings(each, here(""));
  }
  EXPECT_TRUE(job_from_json(to_json(read(kLeast)), "manifest.json").default_threshold);
}

TEST_F(JobFile, MayHaveMapsAlone) {
  const Job job = read(kLeast + "circuits: []\nmaps: [heads, values]");
  for (const Job& each : {job, job_from_json(to_json(job), "manifest.json")}) {
    EXPECT_THAT(each.maps, ElementsAre(Map::Heads, Map::Values));
    EXPECT_TRUE(each.circuits.empty());
  }
  EXPECT_EQ(read(kLeast + "maps: heads").circuits.size(), 1);
  EXPECT_THAT(error(kLeast + "circuits: []"), HasSubstr("job.yaml:3: circuits: the list is empty"));
  EXPECT_THAT(error(kLeast + "maps: head"), HasSubstr(R"(the nearest is "heads")"));
}

TEST_F(JobFile, GivesTheNeuronLevelOnlyToMethodsThatHaveIt) {
  for (const std::string method : {"magnitude", "edge-pruning", "acdc"}) {
    EXPECT_THAT(error(std::format("{}levels: neuron\ncircuits: {}", kLeast, method)),
                HasSubstr(method + " has no neuron level"));
    EXPECT_THAT(error(std::format("{}circuits: {{levels: [edge, neuron], method: {}}}", kLeast, method)),
                HasSubstr("no neuron level"));
    const Job job = read(std::format("{}levels: [edge, neuron]\ncircuits: [fit, {}]", kLeast, method));
    EXPECT_THAT(job.circuits[0].levels, ElementsAre(Level::Edge, Level::Neuron));
    EXPECT_THAT(job.circuits[1].levels, ElementsAre(Level::Edge));
  }
}

TEST_F(JobFile, AsksOfTheAnswersWhatItsMetricsRead) {
  const auto needs = [&](const std::string& keys) {
    const DatasetSpec spec =
        read("models: org/model\ndatasets: {path: a.csv, " + keys + "}").datasets[0].spec;
    return std::array{spec.needs_incorrect, spec.needs_one_token, spec.needs_whole_answers};
  };
  EXPECT_THAT(needs("metrics: top1"), ElementsAre(false, false, true));
  EXPECT_THAT(needs("metric: logprob_diff"), ElementsAre(true, false, true));
  EXPECT_THAT(needs("metric: logprob, keep: correct"), ElementsAre(true, true, true));
  EXPECT_THAT(needs("metric: kl, keep: top1"), ElementsAre(false, false, true));
  EXPECT_EQ(read("{models: org/model, datasets: capitals}").datasets[0].spec.misaligned, Misaligned::Align);
}

TEST_F(JobFile, DiscoversByWholeAnswersIfTheyAreListedFirst) {
  const auto metric = [&](const std::string& metrics) {
    return read("models: org/model\ndatasets: {path: a.csv, metrics: " + metrics + "}").datasets[0].metric;
  };
  EXPECT_EQ(metric("[logprob_diff, logit_diff]"), Metric::LogProbDiff);
  EXPECT_EQ(metric("[logit_diff, logprob_diff]"), Metric::LogitDiff);
}

TEST(JobKeys, EachIsInTheManualAndInTheJobThatTheseTestsRead) {
  const std::string manual = read_file(testing::source_path("docs/job.md"), kMaxJobBytes);
  const Setting job = parse_yaml(kEveryKey, {.name = "kEveryKey"});
  for (const DeclaredKey& key : declared_keys()) {
    const std::size_t dot = key.name.find('.');
    const std::string name = key.name.substr(dot + 1);
    EXPECT_THAT(manual, ::testing::ContainsRegex(std::format("\n\\| (`[a-z_]+`, )*`{}`", name)));
    const auto gives = [&](const Setting& map) { return map.kind == Setting::Kind::Map && map.has(name); };
    EXPECT_TRUE(dot == std::string::npos
                    ? gives(job)
                    : std::ranges::any_of(job.at(key.name.substr(0, dot)).items(), gives))
        << key.name;
  }
}

TEST(JobKeys, TheSchemaHasTheParsersChoicesAndLimits) {
  const Json schema = job_schema();
  const auto at = [&](const char* pointer) { return schema.at(Json::json_pointer(pointer)); };
  EXPECT_EQ(at("/required"), Json({"models", "datasets"}));
  EXPECT_EQ(at("/properties/random_circuits/maximum"), 10'000);
  EXPECT_EQ(at("/properties/levels/anyOf/0/enum"), Json({"edge", "node", "neuron"}));
  EXPECT_EQ(at("/properties/levels/anyOf/1/items/enum"), Json({"edge", "node", "neuron"}));
  EXPECT_EQ(at("/properties/cache/anyOf/1/required"), Json::array({"path"}));
  EXPECT_THAT(
      at("/properties/circuits/anyOf/0/anyOf/1/properties/method/enum").get<std::vector<std::string>>(),
      ::testing::UnorderedElementsAre("eap", "eap-ig", "eap-ig-activations", "exact", "magnitude", "random",
                                      "fit", "mattr", "edge-pruning", "acdc", "relp", "gim"));
}

TEST(JobKeys, AKeyThatDeclaresNoEffectIsHashedUnlessItHasItsDefault) {
  struct Entry {
    int batch = 8;
    int epochs = 8;
    int label = 0;
  };
  const auto number = syntax::whole_number(0, 100);
  const syntax::Keys<Entry> keys{
      syntax::key("batch", "", syntax::member(&Entry::batch, number)),
      syntax::key("epochs", "", syntax::member(&Entry::epochs, number)),
      syntax::key("label", "", syntax::member(&Entry::label, number), KeyEffect::NoResult)};
  const auto hash = [&](const Entry& entry) {
    Hasher hasher;
    syntax::hash_keys(hasher, keys, entry, Job{});
    return hasher.hex();
  };
  EXPECT_EQ(hash({.label = 1}), Hasher().hex());
  const std::set distinct{hash({}), hash({.batch = 4}), hash({.batch = 5}), hash({.epochs = 4})};
  EXPECT_EQ(distinct.size(), 4U);
}

TEST_F(JobFile, ReadsTheSameHoweverItWasSaved) {
  std::string utf16 = "\xff\xfe";
  for (const char letter : kLeast) utf16 += {letter, '\0'};
  for (const std::string& text :
       {std::string("\xef\xbb\xbfmodels: org/model\r\ndatasets: ioi"), utf16, "---\n" + kLeast + "---\n",
        std::string(R"({"models": ["org/model"], "datasets": {"name": "ioi"}})")}) {
    EXPECT_EQ(to_json(read(text)), to_json(read(kLeast)));
  }
}

TEST_F(JobFile, ResolvesPaths) {
  setenv("HOME", "/home/me", 1);
  setenv("SWEEP_TEST", "/a $b", 1);
  const auto cache = [&](const std::string& path) { return read(kLeast + "cache:\n  path: " + path); };
  EXPECT_EQ(cache("~/c").cache->path, "/home/me/c");
  EXPECT_EQ(cache("${SWEEP_TEST}x/$$").cache->path, "/a $bx/$");
  EXPECT_EQ(job_from_json(to_json(cache("$SWEEP_TEST/c")), "manifest.json").cache->path, "/a $b/c");
  EXPECT_THAT(error(kLeast + "cache: {path: $SWEEP_UNSET/c}"),
              HasSubstr(R"(job.yaml:3: path: the environment variable "SWEEP_UNSET")"));

  std::filesystem::create_directories(here("org/model"));
  EXPECT_EQ(read(kLeast).models[0].source, here("org/model"));
  EXPECT_EQ(read(kLeast).models[0].name, "org/model");
}

TEST_F(JobFile, OverridesReplaceOneValue) {
  const Job job =
      read(kLeast + "examples: all\ncache: off",
           {"seeds=[4, 5]", "examples.evaluate=8", "cache.path=c", "datasets.corruption=swap",
            "circuits=[random, eap-ig]", "circuits.eap-ig.steps=2", "circuits.0.name=a=b", "threshold=0.8"});
  EXPECT_THAT(job.seeds, ElementsAre(4, 5));
  EXPECT_TRUE(!job.examples.all && job.examples.evaluate == 8);
  EXPECT_EQ(job.cache->path, here("c"));
  EXPECT_EQ(job.datasets[0].spec.corruption, "swap");
  EXPECT_EQ(job.circuits[0].name, "a=b");
  EXPECT_EQ(job.circuits[1].steps, 2);
  EXPECT_FALSE(job.default_threshold);
  EXPECT_EQ(read(kEveryKey, {"circuits.ig10.sizes.0=4"}).circuits[2].sizes[0].text(),
            "3");  // an alias is a copy

  EXPECT_THAT(error(kLeast, {"seed=1"}),
              HasSubstr(R"(--set "seed=1": unknown key "seed"; the nearest is "seeds")"));
  EXPECT_THAT(error(kLeast, {"seeds"}), HasSubstr("expected KEY=VALUE"));
  EXPECT_THAT(error(kEveryKey, {"circuits.9.steps=1"}), HasSubstr(R"(no entry with the name or index "9")"));
}

TEST_F(JobFile, OverridesPickAnEntryByItsNameInTheResults) {
  const std::string text = R"(
models: [org/net-2.5, org/net-2.5.b]
datasets: [data/towns.csv, {name: "0", task: ioi}, data/v1.2.jsonl]
circuits: [eap, {scores: out/scores.json, models: org/net-2.5}])";
  const Job job =
      read(text, {"models.org/net-2.5.b.dtype=bfloat16", "datasets.towns.metric=kl", "datasets.0.bos=false",
                  "datasets.v1.2.keep=correct", "circuits.scores.helpful=negative"});
  EXPECT_EQ(job.models[0].dtype, Precision::Float32);
  EXPECT_EQ(job.models[1].dtype, Precision::BFloat16);
  EXPECT_EQ(job.datasets[0].metric, Metric::Kl);
  EXPECT_TRUE(job.datasets[0].spec.bos && !job.datasets[1].spec.bos);
  EXPECT_TRUE(job.datasets[2].keep == Metric::Accuracy);
  EXPECT_EQ(job.circuits[1].negated, true);
  EXPECT_THAT(error(text, {"datasets.town.bos=false"}), HasSubstr(R"(the names are "towns", "0", "v1.2")"));

  for (const std::size_t model : {0, 1, 2}) {
    const std::string folders = "models: [/runs/a/final, /runs/b/final/, /runs/b/step-1.5]\ndatasets: ioi";
    const std::string name = read(folders).models[model].name;
    EXPECT_EQ(read(folders, {"models." + name + ".dtype=bfloat16"}).models[model].dtype, Precision::BFloat16)
        << name;
  }

  const std::string alone = kLeast + "circuits: {scores: scores.json}";
  EXPECT_EQ(read(alone, {"circuits.scores=other.json"}).circuits[0].path, here("other.json"));
  EXPECT_EQ(read(alone, {"circuits.scores.helpful=negative"}).circuits[0].negated, true);
}

TEST_F(JobFile, GivesTrainingsTheirKeysAndDefaults) {
  const Job job = read(kLeast + R"(levels: [edge, node]
circuits: [{method: edge-pruning, steps: 20000}, {method: mattr, rate: 0.5}, {method: acdc, tau: [1e-2, 0.5]}])");
  EXPECT_EQ(job.circuits[0].steps, 20000);
  EXPECT_EQ(job.circuits[0].batch, 32);
  EXPECT_EQ(job.circuits[0].rate, std::nullopt);
  EXPECT_EQ(job.circuits[1].steps, std::nullopt);  // each level has its own
  EXPECT_EQ(job.circuits[1].rate, 0.5);
  EXPECT_THAT(job.circuits[2].levels, ElementsAre(Level::Edge));
  EXPECT_EQ(job.circuits[2].sizes.at(0).text(), "tau=0.01");
  EXPECT_EQ(count_cells(job), 2U * 2 * 10 + 2);
  EXPECT_EQ(to_json(job)["circuits"][2]["tau"], Json({0.01, 0.5}));
  EXPECT_EQ(to_json(job_from_json(to_json(job), "manifest")), to_json(job));

  const std::string no_gradient = "datasets.metric=accuracy";
  EXPECT_THAT(error(kLeast + "circuits: mattr", {no_gradient}), HasSubstr("has no gradient"));
  EXPECT_EQ(error(kLeast + "circuits: [acdc, edge-pruning]", {no_gradient}), "no error");
}

TEST_F(JobFile, MistakesNameTheLineAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"intervention: zero", R"(unknown key "intervention"; the nearest is "interventions")"},
      {"circuits: {method: eap-ig, step: 3}", R"(the nearest is "steps")"},
      {"interventions: mean_positional", R"(the nearest is "mean-positional")"},
      {"models: again", R"(the key "models" is given twice)"},
      {"seeds: [1, 2, 1]", R"("1" is repeated)"},
      {"sizes: [1.0%, mib]", R"("1%" is repeated)"},
      {"levels: [edge, edge]", "is repeated"},
      {"circuits: [eap, {method: eap}]", R"(two entries are named "eap")"},
      {"seeds:\nlevels: node", "seeds: has no value"},
      {"seeds: []", "the list is empty"},
      {"seeds: -1", "not a whole number"},
      {"sizes: [1,000]", R"(the size "000")"},
      {"sizes: 0.1", "nor a percentage"},
      {"threshold: 70", "a fraction"},
      {"threshold: 0,7", "not a number"},
      {"examples: 64", "expected `all`"},
      {"examples: {discover: 0}", "at least 1"},
      {"cache: on", "expected `off`"},
      {"cache: {path: c, limit: 5 parsecs}", "not a size"},
      {"circuits: {method: eap, steps: 3}", "only to eap-ig"},
      {"circuits: {method: eap-ig, steps: 10001}", "from 1 to 10000"},
      {"circuits: {method: acdc, batch: 3}", "only to fit, mattr and edge-pruning"},
      {"circuits: {method: fit, batch: 0}", "from 1 to 4096"},
      {"circuits: {method: fit, rate: 0.1}", "only to mattr"},
      {"circuits: {method: mattr, rate: 0}", "above 0"},
      {"circuits: {method: fit, tau: 0.1}", "only to acdc"},
      {"circuits: {method: acdc, tau: [0.01, 1e-2]}", "is repeated"},
      {"circuits: {method: acdc, sizes: 5}", "takes `tau`"},
      {"sizes: tau=0.01", "neither a count"},
      {"circuits: acdc\nlevels: node", "no node level"},
      {"circuits: {method: acdc, levels: [edge, node]}", "no node level"},
      {"circuits: {method: acdc, minimality: true}", "not known in advance"},
      {"circuits: {method: edge-pruning, steps: 39}", "at least 40 steps"},
      {"circuits: edge-pruning\nsizes: [5, smallest]", "cannot search"},
      {"circuits: {method: fit, against: zero}", "runs under `patching`"},
      {"circuits: {method: eap, file: a}", "exactly one"},
      {"circuits: {file: a, sizes: 3}", "fixed circuit"},
      {"circuits: {method: eap, datasets: io}", R"(the nearest is "ioi")"},
      {"circuits: {method: magnitude, against: zero}", "only to a circuit that is discovered"},
      {"circuits: {file: a, found_on: {dataset: ioi}}", "only to a circuit that is discovered"},
      {"circuits: {method: eap, found_on: {dataset: io}}", R"(the nearest is "ioi")"},
      {"circuits: {method: eap, found_on: {}}", "or both"},
      {"random_circuits: 10001", "10000"},
      {R"(circuits: {method: eap, name: "a\nb"})", "cannot be a name"},
      {"circuits: {method: eap, name: caf\xe9s}", "not UTF-8"},
      {"seeds: !range 5", "tag"},
      {"seeds: [1}", "not valid YAML"},
      {"--- {seeds: 1}", "second YAML document"},
      {"seeds: &a [*a]", "inside its own anchor"},
      {"seeds: " + std::string(99, '[') + std::string(99, ']'), "nested deeper"},
  };
  for (const auto& [line, cause] : cases) {
    EXPECT_THAT(error(kLeast + line), ::testing::AllOf(HasSubstr("job.yaml:3: "), HasSubstr(cause))) << line;
  }
}

TEST_F(JobFile, RefusesJobsThatDoNotHoldTogether) {
  EXPECT_THAT(error(""), HasSubstr("job.yaml: not a job"));
  EXPECT_THAT(error(","), HasSubstr("job.yaml: not valid YAML"));
  EXPECT_THAT(error("models: a"), HasSubstr(R"(the key "datasets" is missing)"));
  EXPECT_THAT(error(kLeast, {"datasets.metric=accuracy"}), HasSubstr("no gradient"));
  EXPECT_THAT(error(kLeast, {"models=[a, b]", "circuits={file: c}"}),
              HasSubstr(R"(say which with "models")"));
  EXPECT_THAT(error(kEveryKey, {"circuits.ig10.models=org/model@v2"}), HasSubstr("none of the datasets"));
  EXPECT_THAT(error(kLeast, {"datasets.role=control"}), HasSubstr("all are controls"));
  EXPECT_THAT(error(kEveryKey, {"circuits.eap.found_on={dataset: towns}"}),
              HasSubstr("not one for the model"));
}

TEST_F(JobFile, HasLimits) {
  EXPECT_THAT(error(kLeast + std::string(1 << 20, '#')), HasSubstr("limit of 1048576 bytes"));
  std::string doubling = kLeast + "a0: &a0 [x]\n";
  for (int i = 1; i < 12; ++i)
    doubling += std::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}, *a{1}]\n", i, i - 1);
  EXPECT_THAT(error(doubling), HasSubstr("aliases expand past the limit"));

  std::vector<int> many(4000);
  std::ranges::iota(many, 0);
  const std::string seeds = std::format("{}seeds: {}\n", kLeast, many);
  EXPECT_EQ(count_cells(read(seeds)), 40'000U);
  EXPECT_THAT(error(std::format("{}sizes: {}", seeds, many)), HasSubstr("limit of 10000000 cells"));
}

TEST_F(JobFile, ADamagedJobIsRefusedOrSurvivesItsManifest) {
  Random random(1);
  int accepted = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const std::string text = testing::mutated(kEveryKey, random);
    Json resolved;
    if (input_error([&] { resolved = to_json(read(text)); }) != "no error") continue;
    ++accepted;
    ASSERT_EQ(to_json(job_from_json(resolved, "manifest.json")), resolved) << text;
  }
  EXPECT_GT(accepted, 100);
}

}  // namespace
}  // namespace circuitsweep
