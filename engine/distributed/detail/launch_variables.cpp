// What launchers tell their processes.
#include <kindling/engine/distributed/detail/launch_variables.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>

#include <unistd.h>

#include <kindling/engine/base/error.hpp>

namespace kindling::detail {
namespace {

struct LauncherNames {
  const char* rank;
  const char* size;
  const char* local_rank;
  const char* local_size;
};

// Plain sbatch sets SLURM_NTASKS but starts one process, which would wait for ever. Only srun sets the step's
// variables.
constexpr std::array<LauncherNames, 4> launchers{{
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", ""},
}};

std::optional<int64_t> number_in(const Environment& environment, const char* name, int64_t least, int64_t most) {
  const auto text = environment(name);
  if (!text) return std::nullopt;
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), value);
  if (error != std::errc() || end != text->data() + text->size() || value < least || value > most)
    throw InputError(name, " must be a whole number from ", least, " to ", most, ", not \"", *text, "\"");
  return value;
}

// Of a list such as "gpu[03-05,09],login1" or "r[1-2]n[7-8]".
std::string first_host(std::string_view list) {
  std::string host;
  bool is_in_brackets = false;
  bool is_past_first = false;
  for (const char letter : list) {
    if (letter == ',' && !is_in_brackets) break;
    if (letter == '[' || letter == ']') {
      is_in_brackets = letter == '[';
      is_past_first = false;
    } else if (is_in_brackets && (letter == ',' || letter == '-')) {
      is_past_first = true;
    } else if (!is_past_first) {
      host += letter;
    }
  }
  return host;
}

// `srun -n 4 --pty bash` has four tasks, but only the shell's lives on. A further srun from that shell passes the
// variable on to real ranks, and their tasks have no terminal.
bool is_in_slurm_shell(const Environment& environment) {
  if (!environment("SLURM_PTY_PORT") || environment("SLURM_PROCID") != "0") return false;
  const std::string task = environment("SLURM_TASK_PID").value_or("");
  if (task == std::to_string(getpid())) return false;
  std::error_code unknown;
  const std::string input = std::filesystem::read_symlink("/proc/" + task + "/fd/0", unknown);
  return unknown || input.starts_with("/dev/pts/");
}

}  // namespace

Launch launch_in(const Environment& environment) {
  const auto* const names = std::ranges::find_if(
      launchers, [&](const auto& each) { return environment(each.rank) && environment(each.size); });
  if (names == launchers.end()) return {};
  // mpirun reaches further nodes through a step of its own, which the ranks on its own node may not be part of.
  const bool by_open_mpi = environment("OMPI_COMM_WORLD_RANK").has_value();
  const bool by_mpirun = by_open_mpi || environment("MPI_LOCALRANKID");
  if (names != launchers.begin() && !by_mpirun && is_in_slurm_shell(environment)) return {};
  const auto number = [&](const char* name, int64_t least, int64_t most, int otherwise) {
    return static_cast<int>(number_in(environment, name, least, most).value_or(otherwise));
  };
  Launch launch;
  launch.size = number(names->size, 1, 1 << 20, 1);
  launch.rank = number(names->rank, 0, launch.size - 1, 0);
  // Slurm sets PMI's rank and size too, but not MPICH's local ones.
  launch.local_rank = number(names->local_rank, 0, launch.size - 1, number("SLURM_LOCALID", 0, 1 << 20, 0));
  const int nodes = number("SLURM_STEP_NUM_NODES", 1, 1 << 20, launch.size);
  launch.local_size = number(names->local_size, 1, launch.size, (launch.size + nodes - 1) / nodes);
  launch.file = environment(meeting_file_variable).value_or("");
  launch.is_served = environment("TORCHELASTIC_USE_AGENT_STORE") == "True";

  // Two jobs may share a node.
  const auto job = number_in(environment, "SLURM_JOB_ID", 0, int64_t{1} << 62);
  const auto step_nodes = by_open_mpi ? std::nullopt : environment("SLURM_STEP_NODELIST");
  const int64_t step =
      step_nodes && !by_mpirun ? number_in(environment, "SLURM_STEP_ID", 0, int64_t{1} << 32).value_or(0) : 0;
  launch.port = number("MASTER_PORT", 1, 65535,
                       job ? static_cast<int>(20000 + (*job % 10000 + 1009 * step) % 10000) : launch.port);
  launch.host = environment("MASTER_ADDR")
                    .value_or(launch.local_size == launch.size
                                  ? "127.0.0.1"
                                  : first_host(step_nodes.value_or(environment("SLURM_JOB_NODELIST").value_or(""))));
  if (launch.host == "localhost" && !launch.is_served) launch.host = "127.0.0.1";
  if (launch.host.empty())
    throw InputError(
        "this is rank ", launch.rank, " of ", launch.size,
        ", but the launcher gives no address at which they meet; set MASTER_ADDR to the address of rank 0's machine");
  return launch;
}

}  // namespace kindling::detail
