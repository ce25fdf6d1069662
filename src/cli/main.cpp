#include <CLI/CLI.hpp>
#include <array>
#include <cstdio>
#include <format>
#include <functional>

#include "base/text.h"
#include "circuitsweep/error.h"
#include "cli/commands.h"
#include "cluster/group.h"
#include "cluster/launch.h"
#include "cluster/stop.h"

namespace circuitsweep {
namespace {

constexpr int kMaxLocalRanks = 1024;

constexpr const char* kExamples = R"(Examples (COMMAND --help has more):
  circuitsweep eval --model openai-community/gpt2 --dataset ioi --sizes 1%,5% --examples 64
  circuitsweep map --model openai-community/gpt2 --dataset capitals
  circuitsweep init job.yaml
  circuitsweep run jobs/ioi-gpt2.yaml --ranks 2
  circuitsweep plan job.yaml --set 'seeds=[0, 1, 2, 3]'
  circuitsweep export out/job circuit=eap-ig size=1% seed=0 > circuit.json

Exit codes: 0 complete, 1 failure while running, 2 bad command, job or data, 75 stopped and resumable.)";

constexpr auto kCommandExamples = std::to_array<std::string_view>({
    "init my-job.yaml",
    "eval --model openai-community/gpt2 --dataset ioi --sizes 1%,5% --examples 64",
    "eval --model checkpoints/step-9000 --dataset pairs.csv --file circuit.json --examples all",
    "eval --model openai-community/gpt2 --dataset ioi --scores c_scores.pt --level node --sizes 70%",
    "map --model openai-community/gpt2 --dataset capitals",
    "map --model openai-community/gpt2 --dataset pairs.csv --maps heads,values --set datasets.metric=logprob",
    "run jobs/ioi-gpt2.yaml --ranks 2",
    "run job.yaml --out out/quick --set examples.evaluate=32 --set 'seeds=[0, 1]'",
    "plan job.yaml --ranks 8",
    "fetch job.yaml",
    "tokens job.yaml --rows 3",
    "submit job.yaml --nodes 2 --ntasks-per-node 4 --time 4:00:00",
    "submit job.yaml --gpus-per-node 4 --dry-run",
    "doctor",
    "doctor job.yaml --ranks 2 --folder $SCRATCH",
    "status out/job",
    "report out/job",
    "compare out/job out/again --tolerance 1e-5",
    "verify out/job --sample 0.1",
    "verify from-a-colleague --model tuned=checkpoints/step-9000",
    "export out/job circuit=eap-ig size=1% seed=0 > circuit.json",
    "gather out/job > all-cells.csv",
    "gather out/job --maps > all-maps.csv",
    "cache ls job.yaml",
    "cache prune cache --limit 10GB",
});

// The end of a command's --help.
std::string examples_of(const std::string& command) {
  std::string text = "Examples:";
  for (const std::string_view example : kCommandExamples) {
    if (example.starts_with(command + ' ')) text.append("\n  circuitsweep ").append(example);
  }
  return text;
}

int report(const std::exception& error, bool bad_input) {
  // NOLINTNEXTLINE(modernize-use-std-print): std::print can throw, and `main` calls this in its handlers
  static_cast<void>(std::fprintf(stderr, "circuitsweep: %s\n", error.what()));
  return bad_input ? kExitBadInput : kExitFailure;
}

// Runs a command on every rank. One rank reports a failure that all know of; any other ends them all.
int on_ranks(const std::function<int(const Group&)>& command) {
  const Group group;
  try {
    return hand_over_exit_code(command(group), group.is_root());
  } catch (const GroupError& error) {
    if (group.is_root()) report(error, error.bad_input);
    return hand_over_exit_code(error.bad_input ? kExitBadInput : kExitFailure, group.is_root());
  } catch (const std::exception& error) {
    if (group.size() == 1) throw;
    group.abort(report(std::runtime_error(std::format("rank {}: {}", group.rank(), error.what())), false));
  }
}

class CommandLine {
 public:
  CommandLine(int argc, char** argv) : argc_(argc), argv_(argv) {
    app_.require_subcommand(1);
    app_.footer(kExamples);
    app_.get_formatter()->enable_footer_formatting(false);
    app_.set_version_flag("--version", CIRCUITSWEEP_VERSION);
    add_start_commands();
    add_job_commands();
    add_submit_command();
    add_doctor_command();
    add_folder_commands();
    add_cache_commands();
  }

  int execute() {
    try {
      app_.parse(argc_, argv_);
    } catch (const CLI::ParseError& error) {
      return on_ranks([&](const Group& group) {
        if (group.is_root()) app_.exit(error);
        return error.get_exit_code() == 0 ? 0 : kExitBadInput;
      });
    }
    return action_();
  }

 private:
  CLI::App& command(CLI::App& parent, const char* name, const char* help, std::function<int()> action) {
    const std::string words = &parent == &app_ ? name : parent.get_name() + ' ' + name;
    return *parent.add_subcommand(name, help)
                ->footer(examples_of(words))
                ->callback([this, chosen = std::move(action)] { action_ = chosen; });
  }

  // Starts `ranks` local ranks with this command line, unless this process is one of them.
  int with_ranks(int ranks, const std::function<int(const Group&)>& action) {
    if (ranks > 1 && !started_as_ranks()) {
      refuse_lone_tasks();
      return hand_over_exit_code(launch_ranks(ranks, std::vector<std::string>(argv_ + 1, argv_ + argc_)));
    }
    watch_for_stop();
    return on_ranks([&](const Group& group) {
      note_ranks_started();
      if (ranks != 0 && ranks != group.size()) {
        throw GroupError(std::format("--ranks is {}, but the launcher started {}", ranks, group.size()),
                         true);
      }
      if (group.is_root()) adopt_launcher_terminal();
      return action(group);
    });
  }

  CLI::App& with_job(CLI::App& app) {
    app.add_option("JOB", run_.job.file, "The job file")->required();
    return with_overrides(app);
  }

  CLI::App& with_overrides(CLI::App& app) {
    app.add_option("--set", run_.job.overrides, "Replace a key of the job")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
    return app;
  }

  static void add_ranks(CLI::App& app, int& ranks) {
    app.add_option("--ranks", ranks, "Start this many local ranks")->check(CLI::Range(1, kMaxLocalRanks));
  }

  void with_run_options(CLI::App& app) {
    with_job(app)
        .add_option("--out", run_.out, "The output folder (default: out/ and the job's name)")
        ->type_name("DIR");
    add_ranks(app, run_.ranks);
    const auto set_shard = [this](const std::string& text) {
      const std::size_t slash = text.find('/');
      if (slash == std::string::npos || !CLI::detail::lexical_cast(text.substr(0, slash), run_.shard) ||
          !CLI::detail::lexical_cast(text.substr(slash + 1), run_.shards) || run_.shard < 0 ||
          run_.shard >= run_.shards) {
        throw CLI::ValidationError("--shard", text + " is not I/N, with I from 0 to N - 1");
      }
    };
    app.add_option_function<std::string>("--shard", set_shard, "Be array task I of N, which fill one folder")
        ->type_name("I/N");
  }

  void add_pins(CLI::App& app) {
    const auto set_pins = [this](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) {
        const std::size_t equals = text.rfind('=');
        if (equals == std::string::npos || !is_hex(text.substr(equals + 1), 40))
          throw CLI::ValidationError("--pin", text + " is not MODEL=COMMIT, with the commit's 40 digits");
        run_.pins[text.substr(0, equals)] = text.substr(equals + 1);
      }
    };
    app.add_option_function<std::vector<std::string>>("--pin", set_pins, "Read a hub model from this commit")
        ->type_name("MODEL=COMMIT")
        ->allow_extra_args(false);
  }

  // A flag that gives the values of one of the job's axes.
  CLI::Option* add_axis(CLI::App& app, const char* flag, const char* key, const char* help) {
    return app.add_option(flag, eval_.axes[key], help);
  }

  // A command that makes its job from flags.
  CLI::App& flag_command(const char* name, const char* help,
                         int (*action)(const Group&, const EvalOptions&, RunOptions)) {
    CLI::App& app = command(app_, name, help, [this, action] {
      return with_ranks(run_.ranks, [&](const Group& group) { return action(group, eval_, run_); });
    });
    add_axis(app, "--model", "models", "A hub id or a folder")->required();
    add_axis(app, "--dataset", "datasets", "A built-in task, such as ioi, or a file of pairs")->required();
    add_axis(app, "--seed", "seeds", "Which rows are drawn (default: 0)")->delimiter(',');
    app.add_option("--examples", eval_.examples,
                   "How many rows to evaluate (default: 256, or 32 for map), or all");
    with_overrides(app)
        .add_option("--out", run_.out, "The output folder (default: one under out/)")
        ->type_name("DIR");
    add_ranks(app, run_.ranks);
    return app;
  }

  void add_start_commands() {
    command(app_, "init", "Write a commented job file, and a schema for editors",
            [this] { return init_command(starter_); })
        .add_option("FILE", starter_, "The new job file")
        ->capture_default_str();
    CLI::App& eval = flag_command("eval", "Run a sweep from flags alone, with no job file", eval_command);
    add_axis(eval, "--method", "circuits", "How to find circuits (default without a file: eap-ig)")
        ->delimiter(',');
    eval.add_option("--scores", eval_.scores, "Another tool's scores, to rank");
    eval.add_option("--file", eval_.files, "A fixed circuit");
    add_axis(eval, "--level", "levels", "edge (default), node or neuron")->delimiter(',');
    add_axis(eval, "--sizes", "sizes", "Counts or percentages (default: mib)")->delimiter(',');
    add_axis(eval, "--intervention", "interventions", "patching (default), mean-positional, ...")
        ->delimiter(',');
    CLI::App& map = flag_command("map", "Make patching maps from flags alone, with no job file", map_command);
    add_axis(
        map, "--maps", "maps",
        "residual, attention, mlp, heads (these four by default), heads-by-position, queries, keys, values")
        ->delimiter(',');
  }

  void add_job_commands() {
    CLI::App& run = command(app_, "run", "Run a sweep, or resume it", [this] {
      return with_ranks(run_.ranks, [this](const Group& group) { return run_command(group, run_); });
    });
    with_run_options(run);
    add_pins(run);
    with_run_options(command(
        app_, "plan", "Check a job, and say what is left of it and what that will take",
        [this] { return on_ranks([this](const Group& group) { return plan_command(group, run_); }); }));
    with_job(command(app_, "fetch", "Download a job's models", [this] { return fetch_command(run_.job); }));
    with_job(command(app_, "tokens", "Show prompts and answers as the models will see them",
                     [this] { return tokens_command(run_.job, rows_); }))
        .add_option("--rows", rows_, "How many rows of each dataset")
        ->check(CLI::NonNegativeNumber)
        ->capture_default_str();
  }

  void add_submit_command() {
    CLI::App& app = command(app_, "submit", "Queue a sweep on Slurm; other options go to sbatch", [this] {
      submit_.sbatch = app_.get_subcommand("submit")->remaining();
      return on_ranks([this](const Group& group) { return submit_command(group, run_, submit_); });
    });
    with_run_options(*app.allow_extras());
    app.get_option("--ranks")->description("The number of ranks, as sbatch's --ntasks");
    app.add_option("--launcher", submit_.launcher, "What starts the ranks (default: srun, if it has PMIx)")
        ->check(CLI::IsMember({"srun", "mpirun"}));
    app.add_flag("--dry-run", submit_.dry_run,
                 "Print the batch script and sbatch's arguments; fetch no weights, and queue nothing");
  }

  void add_doctor_command() {
    CLI::App& app = command(app_, "doctor", "Check this machine's GPUs, MPI, Slurm and file locks", [this] {
      doctor_.job = run_.job;
      return with_ranks(run_.ranks, [this](const Group& group) { return doctor_command(group, doctor_); });
    });
    CLI::Option* job =
        app.add_option("JOB", run_.job.file, "Check the GPUs at the widths of this job's models");
    with_overrides(app).get_option("--set")->needs(job);
    app.add_option("--folder", doctor_.folder, "Where to try file locks (default: the working directory)")
        ->type_name("DIR");
    add_ranks(app, run_.ranks);
  }

  CLI::App& with_folder(CLI::App& app) {
    app.add_option("DIR", stored_.folder, "An output folder")->required();
    return app;
  }

  CLI::App& with_tolerance(CLI::App& app) {
    app.add_option("--tolerance", stored_.tolerance, "Numbers may differ by this times max(1, their size)")
        ->check(CLI::NonNegativeNumber);
    return with_folder(app);
  }

  void add_folder_commands() {
    with_folder(command(app_, "status", "Show a sweep's progress and failures",
                        [this] { return status_command(stored_.folder); }));
    CLI::App& reporter = command(app_, "report", "Write the verdicts and plots of one run, or of several",
                                 [this] { return report_command(folders_, run_.out); });
    reporter.add_option("DIR", folders_, "Output folders")->required();
    reporter.add_option("--out", run_.out, "Where to write (default: DIR, or out/report for several)")
        ->type_name("DIR");
    with_tolerance(command(app_, "compare", "Name the settings and cells in which two runs differ",
                           [this] { return compare_command(stored_); }))
        .add_option("OTHER", stored_.other, "Another output folder")
        ->required();
    CLI::App& verify =
        with_tolerance(command(app_, "verify", "Recompute a run from its manifest, and compare", [this] {
          return with_ranks(stored_.ranks,
                            [this](const Group& group) { return verify_command(group, stored_); });
        }));
    verify.add_option("--sample", stored_.sample, "The share of the cells to recompute")
        ->check(CLI::PositiveNumber & CLI::Range(0.0, 1.0));
    add_ranks(verify, stored_.ranks);
    const auto set_models = [this](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) {
        const std::size_t equals = text.find('=');
        if (equals == std::string::npos) throw CLI::ValidationError("--model", text + " is not NAME=FOLDER");
        stored_.models[text.substr(0, equals)] = text.substr(equals + 1);
      }
    };
    verify
        .add_option_function<std::vector<std::string>>("--model", set_models, "Where a model's folder is now")
        ->type_name("NAME=FOLDER")
        ->allow_extra_args(false);
    CLI::App& exporter = with_folder(command(app_, "export", "Write a cell's circuit in EAP-IG's JSON",
                                             [this] { return export_command(stored_.folder, export_); }));
    exporter.add_option("CELL", export_.filters, "Its values in sweep.csv, such as size=1%")
        ->type_name("KEY=VALUE");
    exporter.add_option("--out", export_.file, "Write to this file, not to stdout")->type_name("FILE");
    exporter.add_flag("--force", export_.force, "Overwrite that file if it exists");
    with_folder(command(app_, "gather", "Print one sweep.csv of all the cells that a folder's jobs have had",
                        [this] { return gather_command(stored_.folder, gather_maps_); }))
        .add_flag("--maps", gather_maps_, "Print one maps.csv instead");
  }

  void add_cache_commands() {
    CLI::App& cache = *app_.add_subcommand("cache", "List or trim an activation cache")
                           ->footer(examples_of("cache"))
                           ->require_subcommand(1);
    CLI::App& list = command(cache, "ls", "List its files, least recently used first",
                             [this] { return cache_list_command(cache_); });
    CLI::App& prune = command(cache, "prune", "Remove its least recently used files",
                              [this] { return cache_prune_command(cache_, limit_); });
    for (CLI::App* app : {&list, &prune})
      app->add_option("WHERE", cache_, "The cache's folder, or a job that names it")->capture_default_str();
    prune.add_option("--limit", limit_, "The size to keep, such as 10GB or 0 (default: the job's, or 50GB)")
        ->transform(CLI::AsSizeValue(true));
  }

  int argc_;
  char** argv_;
  CLI::App app_{"Measures the faithfulness of transformer circuits, in batches, on any number of ranks.",
                "circuitsweep"};
  std::function<int()> action_;
  RunOptions run_;
  EvalOptions eval_;
  std::filesystem::path starter_ = "job.yaml";
  SubmitOptions submit_;
  DoctorOptions doctor_;
  CompareOptions stored_;
  std::size_t rows_ = 5;
  std::vector<std::filesystem::path> folders_;
  ExportOptions export_;
  bool gather_maps_ = false;
  std::filesystem::path cache_ = "cache";
  std::optional<std::uint64_t> limit_;
};

}  // namespace
}  // namespace circuitsweep

int main(int argc, char** argv) {
  try {
    const int code = circuitsweep::CommandLine(argc, argv).execute();
    if (std::fflush(stdout) != 0) throw std::runtime_error("cannot write to stdout");
    return code;
  } catch (const circuitsweep::InputError& error) {
    return circuitsweep::report(error, true);
  } catch (const std::exception& error) {
    return circuitsweep::report(error, false);
  }
}
