#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace circuitsweep {

// Whether mpirun, or srun with an MPI plugin, started this process as one of several.
bool started_as_ranks();

// Throws InputError in a Slurm step of several tasks that share no communicator: each would do all the work.
void refuse_lone_tasks();

// The ranks of a run. A lone process is a group of one and never starts MPI. Ranks that wait for others
// sleep. One thread at a time may use a group.
class Group {
 public:
  enum class Scope { World, Node };

  Group();  // once in a process
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  int rank(Scope scope = Scope::World) const;
  int size(Scope scope = Scope::World) const;
  bool is_root() const { return rank() == 0; }

  // Every rank of the scope makes these calls, in the same order.
  void barrier(Scope scope = Scope::World) const;
  std::string broadcast(std::string text, Scope scope = Scope::World) const;  // the scope's first rank's
  std::vector<std::string> all_gather(std::string_view text, Scope scope = Scope::World) const;
  void sum(std::span<std::int64_t> values) const;
  void copy_to_nodes(std::span<std::byte> bytes) const;  // from rank 0 to the first rank of every node

  struct Message {
    int rank = 0;  // the other end
    std::int64_t value = 0;
  };
  void send(Message message) const;
  Message receive() const;

  // Ends every rank. For failures that the others cannot learn of, since they may be waiting for this one.
  [[noreturn]] void abort(int exit_code) const;

 private:
  struct Communicators;
  std::unique_ptr<Communicators> mpi_;  // null in a lone process
};

// A failure that every rank has learned of, so that all can unwind and one can report it.
struct GroupError : std::runtime_error {
  GroupError(const std::string& message, bool input) : std::runtime_error(message), bad_input(input) {}
  bool bad_input;
};

// Runs `action` on every rank. Where it throws on any, all throw the lowest such rank's error as a
// GroupError.
void together(const Group& group, const std::function<void()>& action);

std::string mpi_version();

}  // namespace circuitsweep
