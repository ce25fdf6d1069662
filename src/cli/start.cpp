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

}  // namespace

int eval_command(const Group& group, const EvalOptions& options, RunOptions run) {
  const Json keys = job_keys(options);
  if (run.out.empty()) {  // the same flags then resume, and other flags overwrite nothing
    Hasher hasher;
    hasher.add(Json::to_cbor(Json::array({keys, run.job.overrides})));
    run.out = std::format("out/eval-{:.8}", hasher.hex());
  }
  return run_job(group, run, [&] { return job_from_flags(keys, run.job.overrides); });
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
