#include "cluster/group.h"

#include <dlfcn.h>
#include <mpi.h>

#include <array>
#include <cstdlib>
#include <format>
#include <numeric>
#include <ranges>
#include <utility>

#include "circuitsweep/error.h"
#include "cluster/machine.h"
#include "cluster/wait.h"

// MPI's default error handler ends the job, so no call here returns a failure.
namespace circuitsweep {
namespace {

constexpr int kLetterTag = 1;  // messages have the tag 0

// Calls action(start, count) for each piece of `items`, because MPI's counts must fit in an int.
template <class T, class Action>
void in_pieces(std::span<T> items, Action action) {
  constexpr std::size_t kPiece = (std::size_t{1} << 24) / sizeof(T);
  for (const auto piece : items | std::views::chunk(kPiece))
    action(piece.data(), static_cast<int>(piece.size()));
}

void broadcast_bytes(std::span<std::byte> bytes, MPI_Comm communicator) {
  in_pieces(bytes, [&](std::byte* piece, int count) { MPI_Bcast(piece, count, MPI_BYTE, 0, communicator); });
}

}  // namespace

bool started_as_ranks() {
  if (const auto size = environment_number("OMPI_COMM_WORLD_SIZE")) return size > 1;
  return (environment_number("PMIX_RANK") || environment_number("PMI_RANK")) &&
         environment_number("SLURM_STEP_NUM_TASKS") != 1;
}

void refuse_lone_tasks() {
  const std::int64_t tasks = environment_number("SLURM_STEP_NUM_TASKS").value_or(1);
  if (tasks > 1 && !environment_number("OMPI_COMM_WORLD_SIZE")) {
    throw InputError(std::format(
        "srun started {} tasks that are not ranks of one MPI job; use `srun --mpi=pmix` or `mpirun`", tasks));
  }
}

struct Group::Communicators {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm leaders = MPI_COMM_NULL;  // each node's first rank
  MPI_Comm team = MPI_COMM_SELF;
  std::array<int, 3> ranks{};  // by Scope
  std::array<int, 3> sizes{};

  MPI_Comm of(Scope scope) const {
    return std::array{MPI_COMM_WORLD, node, team}.at(std::to_underlying(scope));
  }
  void measure(Scope scope) {
    MPI_Comm_rank(of(scope), &ranks.at(std::to_underlying(scope)));
    MPI_Comm_size(of(scope), &sizes.at(std::to_underlying(scope)));
  }
};

Group::Group() {
  if (started_as_ranks()) {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    if (provided < MPI_THREAD_SERIALIZED) throw std::runtime_error("this MPI library lacks thread support");
    mpi_ = std::make_unique<Communicators>();
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &mpi_->node);
    for (const Scope scope : {Scope::World, Scope::Node, Scope::Team}) mpi_->measure(scope);
    MPI_Comm_split(MPI_COMM_WORLD, rank(Scope::Node) == 0 ? 0 : MPI_UNDEFINED, 0, &mpi_->leaders);
  }
  if (size() == 1) refuse_lone_tasks();
}

Group::~Group() {
  if (!mpi_) return;
  barrier();
  MPI_Finalize();
}

int Group::rank(Scope scope) const { return mpi_ ? mpi_->ranks[std::to_underlying(scope)] : 0; }
int Group::size(Scope scope) const { return mpi_ ? mpi_->sizes[std::to_underlying(scope)] : 1; }

void Group::form_team(int number) const {
  if (!mpi_) return;
  barrier();
  if (mpi_->team != MPI_COMM_SELF) MPI_Comm_free(&mpi_->team);
  MPI_Comm_split(MPI_COMM_WORLD, number, 0, &mpi_->team);
  mpi_->measure(Scope::Team);
}

// The other collectives start with this sleeping barrier, so that MPI spins only once every rank has arrived.
void Group::barrier(Scope scope) const {
  if (!mpi_) return;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(mpi_->of(scope), &request);
  const auto all_arrived = [&] {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return done != 0;
  };
  if (scope == Scope::Team) {
    doze_until(all_arrived);
  } else {
    sleep_until(all_arrived);
  }
}

std::string Group::broadcast(std::string text, Scope scope) const {
  if (!mpi_) return text;
  barrier(scope);
  std::uint64_t length = text.size();
  MPI_Bcast(&length, 1, MPI_UINT64_T, 0, mpi_->of(scope));
  text.resize(length);
  broadcast_bytes(std::as_writable_bytes(std::span(text)), mpi_->of(scope));
  return text;
}

std::vector<std::string> Group::all_gather(std::string_view text, Scope scope) const {
  if (!mpi_) return {std::string(text)};
  if (!std::in_range<int>(text.size() * size(scope))) throw std::length_error("too much text to gather");
  barrier(scope);
  const int length = static_cast<int>(text.size());
  std::vector<int> lengths(size(scope));
  MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, mpi_->of(scope));
  std::vector<int> starts(lengths.size());
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string joined(starts.back() + lengths.back(), '\0');
  MPI_Allgatherv(text.data(), length, MPI_CHAR, joined.data(), lengths.data(), starts.data(), MPI_CHAR,
                 mpi_->of(scope));
  const auto part = [&](int start, int count) { return joined.substr(start, count); };
  return {std::from_range, std::views::zip_transform(part, starts, lengths)};
}

void Group::sum(std::span<std::int64_t> values, Scope scope) const {
  if (size(scope) == 1) return;
  barrier(scope);
  in_pieces(values, [&](std::int64_t* piece, int count) {
    MPI_Allreduce(MPI_IN_PLACE, piece, count, MPI_INT64_T, MPI_SUM, mpi_->of(scope));
  });
}

void Group::copy_to_ranks(std::span<std::byte> bytes) const {
  if (!mpi_) return;
  barrier();
  broadcast_bytes(bytes, MPI_COMM_WORLD);
}

void Group::copy_to_nodes(std::span<std::byte> bytes) const {
  if (!mpi_) return;
  barrier();
  if (mpi_->leaders != MPI_COMM_NULL) broadcast_bytes(bytes, mpi_->leaders);
  barrier(Scope::Node);
}

void Group::send(Message message) const {
  if (!mpi_) throw std::logic_error("a lone process has nobody to send to");
  MPI_Send(&message.value, 1, MPI_INT64_T, message.rank, 0, MPI_COMM_WORLD);
}

Group::Message Group::receive() const {
  if (!mpi_) throw std::logic_error("a lone process has nobody to receive from");
  MPI_Status status{};
  sleep_until([&] {
    int arrived = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &arrived, &status);
    return arrived != 0;
  });
  Message message{.rank = status.MPI_SOURCE};
  MPI_Recv(&message.value, 1, MPI_INT64_T, message.rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return message;
}

void Group::post(int rank, std::string_view letter) const {
  if (!mpi_) throw std::logic_error("a lone process has nobody to post to");
  if (!std::in_range<int>(letter.size())) throw std::length_error("too many bytes to post");
  MPI_Send(letter.data(), static_cast<int>(letter.size()), MPI_CHAR, rank, kLetterTag, MPI_COMM_WORLD);
}

std::optional<std::string> Group::collect() const {
  if (!mpi_) return std::nullopt;
  int arrived = 0;
  MPI_Status status{};
  // A probe that finds nothing may itself take a letter off the network, which only the next one finds.
  for (int probe = 0; probe < 2 && arrived == 0; ++probe)
    MPI_Iprobe(MPI_ANY_SOURCE, kLetterTag, MPI_COMM_WORLD, &arrived, &status);
  if (arrived == 0) return std::nullopt;
  int length = 0;
  MPI_Get_count(&status, MPI_CHAR, &length);
  std::string letter(length, '\0');
  MPI_Recv(letter.data(), length, MPI_CHAR, status.MPI_SOURCE, kLetterTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return letter;
}

void Group::abort(int exit_code) const {
  if (mpi_) MPI_Abort(MPI_COMM_WORLD, exit_code);
  std::_Exit(exit_code);
}

void together(const Group& group, const std::function<void()>& action) {
  enum Outcome : std::int64_t { Succeeded, BadInput, Failed };
  std::vector<std::int64_t> outcomes(group.size(), Succeeded);  // by rank
  std::string message;
  try {
    action();
  } catch (const std::exception& error) {
    outcomes[group.rank()] = dynamic_cast<const InputError*>(&error) ? BadInput : Failed;
    message = error.what();
  }
  group.sum(outcomes);
  for (const auto [rank, outcome] : std::views::enumerate(outcomes)) {
    if (outcome != Succeeded) throw GroupError(group.all_gather(message)[rank], outcome == BadInput);
  }
}

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  MPI_Get_library_version(text.data(), &length);
  const std::string_view version(text.data());
  return std::string(version.substr(0, version.find_first_of(",\n")));
}

std::string pmix_version() {
  void* function = ::dlsym(RTLD_DEFAULT, "PMIx_Get_version");
  if (function == nullptr) return {};
  const std::string_view version = reinterpret_cast<const char* (*)()>(function)();
  return std::string(version.substr(0, version.find(" (")));
}

}  // namespace circuitsweep
