#include <algorithm>
#include <array>
#include <format>
#include <print>

#include "base/files.h"
#include "base/hash.h"
#include "circuitsweep/error.h"
#include "cli/commands.h"
#include "job/job.h"
#include "job/key_table.h"

// The commands for those who have no job file yet.
namespace circuitsweep {
namespace fs = std::filesystem;
namespace {

constexpr auto kStarterJob = std::to_array<char>({
#embed "../job/starter.yaml"
});

constexpr std::string_view kSchemaName = "job.schema.json";  // as the starter job's first line has it

Json job_keys(const EvalOptions& options) {
  Json keys = Json::object();
  for (const auto& [key, values] : options.axes) {
    if (!values.empty()) keys[key] = values;
  }
  for (const std::string& path : options.scores) keys["circuits"].push_back({{"scores", path}});
  for (const std::string& path : options.files) keys["circuits"].push_back({{"file", path}});
  if (!options.examples.empty())
    keys["examples"] = options.examples == "all" ? Json("all") : Json{{"evaluate", options.examples}};
  return keys;
}

// The same flags resume in this folder, and other flags overwrite nothing.
fs::path folder_for_flags(std::string_view command, const Json& keys, const RunOptions& run) {
  return std::format("out/{}-{:.8}", command,
                     Hasher().add(Json::to_cbor(Json::array({keys, run.job.overrides}))).hex());
}

// A row costs a map about a hundred runs of the model, so `map` takes fewer rows than a job does. It
// discovers nothing, so it can use all the rows of a file that has fewer still.
void choose_map_examples(Job& job) {
  constexpr std::size_t kMapRows = 32;
  job.examples.evaluate = kMapRows;
  for (const DatasetEntry& dataset : job.datasets) {
    if (dataset.spec.task.empty())
      job.examples.evaluate = std::min(job.examples.evaluate, read_dataset(dataset.spec).main_rows);
  }
}

}  // namespace

int eval_command(const Group& group, const EvalOptions& options, RunOptions run) {
  const Json keys = job_keys(options);
  if (run.out.empty()) run.out = folder_for_flags("eval", keys, run);
  return run_job(group, run, [&] { return job_from_flags(keys, run.job.overrides); });
}

int map_command(const Group& group, const EvalOptions& options, RunOptions run) {
  Json keys = job_keys(options);
  keys["circuits"] = Json::array();
  keys.emplace("maps", Json{"residual", "attention", "mlp", "heads"});
  if (run.out.empty()) run.out = folder_for_flags("map", keys, run);
  const auto sets_examples = [](const std::string& assignment) { return assignment.starts_with("examples"); };
  return run_job(group, run, [&] {
    Job job = job_from_flags(keys, run.job.overrides);
    if (options.examples.empty() && std::ranges::none_of(run.job.overrides, sets_examples))
      choose_map_examples(job);
    return job;
  });
}

int init_command(const fs::path& file) {
  if (fs::exists(fs::symlink_status(file)))
    throw InputError(std::format("{} exists; name another file", file.string()));
  const fs::path folder = fs::absolute(file).parent_path();
  fs::create_directories(folder);
  if (file.filename() == kSchemaName)
    throw InputError(std::format("{} is the schema's name; name another file", kSchemaName));
  write_file(file, std::string_view(kStarterJob));
  std::println("wrote {}. Edit it, check it with `plan`, and start it with `run`", file.string());
  if (fs::exists(fs::symlink_status(folder / kSchemaName))) {
    std::println("left the {} beside it as it is; `init` writes one only where there is none", kSchemaName);
  } else {
    write_file(folder / kSchemaName, job_schema().dump(2) + '\n');
    std::println("wrote {} beside it, for editors", kSchemaName);
  }
  return 0;
}

}  // namespace circuitsweep
