#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace circuitsweep {

// Whether mpirun, or srun with an MPI plugin, started this process as one of several.
bool started_as_ranks();

// Throws InputError if a Slurm step has several tasks but no communicator, since each would do all the work.
void refuse_lone_tasks();

// The ranks of a run. A lone process is a group of size one, and never starts MPI. A rank that waits for
// other ranks sleeps. Only one thread at a time may use a group.
class Group {
 public:
  enum class Scope { World, Node, Team };

  Group();  // A process may make only one group.
  ~Group();

  int rank(Scope scope = Scope::World) const;
  int size(Scope scope = Scope::World) const;
  bool is_root() const { return rank() == 0; }

  // Every rank calls this. Those that give the same number are then a team, in place of any earlier one.
  void form_team(int number) const;

  // Every rank of the scope must make these calls, in the same order.
  void barrier(Scope scope = Scope::World) const;
  std::string broadcast(std::string text, Scope scope = Scope::World) const;  // From the scope's rank 0.
  std::vector<std::string> all_gather(std::string_view text, Scope scope = Scope::World) const;
  void sum(std::span<std::int64_t> values, Scope scope = Scope::World) const;
  void copy_to_ranks(std::span<std::byte> bytes) const;  // from rank 0 to every other rank
  void copy_to_nodes(std::span<std::byte> bytes) const;  // from rank 0 to the first rank of every node

  struct Message {
    int rank = 0;  // The rank that is sent to, or received from.
    std::int64_t value = 0;
  };
  void send(Message message) const;
  Message receive() const;

  // Bytes for a rank that looks for them between other work. Posting many bytes waits until it does. Two
  // ranks' letters to each other keep their order, and are apart from their messages.
  void post(int rank, std::string_view letter) const;
  std::optional<std::string> collect() const;  // from any rank, without waiting

  // Ends every rank. This is for a failure that the other ranks cannot be told of, while they may be waiting.
  [[noreturn]] void abort(int exit_code) const;

 private:
  struct Communicators;
  std::unique_ptr<Communicators> mpi_;  // null in a lone process
};

// A failure that every rank has learned of, so that all ranks can unwind and one rank can report it.
struct GroupError : std::runtime_error {
  GroupError(const std::string& message, bool input) : std::runtime_error(message), bad_input(input) {}
  bool bad_input;
};

// Runs `action` on every rank. If any rank throws, all throw the lowest such rank's error as a GroupError.
void together(const Group& group, const std::function<void()>& action);

std::string mpi_version();
std::string pmix_version();  // of the PMIx that MPI has loaded; empty if it has none

}  // namespace circuitsweep
