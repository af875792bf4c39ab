#include <algorithm>
#include <functional>
#include <utility>

#include <c10/util/StringUtil.h>

#include <kindling/engine/base/detail/names.hpp>
#include <kindling/handlers/profile_report.hpp>

namespace kindling {
namespace {

struct ProfileFinding {
  ProfileVerdict verdict;
  std::string culprit;
  std::string remedy;
};

// From this share of the time on, work other than the step is what to mend first.
constexpr double blamed_share = 0.3;

const ProfileRow* row_of_kind(const ProfileFigures& figures, Activity::Kind kind) {
  const auto found = std::ranges::find_if(figures.rows, [&](const ProfileRow& row) { return row.kind == kind; });
  return found == figures.rows.end() ? nullptr : &*found;
}

std::optional<ProfileFinding> find_slow_row(const ProfileFigures& figures) {
  const bool own_loop = row_of_kind(figures, Activity::Kind::fetch) == nullptr;
  for (const ProfileRow& row : figures.rows) {
    if (row.share < blamed_share) break;
    // The caller's own loop gets its batches outside all activities.
    if (row.kind == Activity::Kind::fetch || (!row.kind && own_loop)) {
      return ProfileFinding{ProfileVerdict::starved_of_data, row.name,
                            "Keep the data in a kd::Loader, or wrap the source in kd::Prefetch, so that batches are "
                            "made while the step runs."};
    }
    if (row.kind == Activity::Kind::handler) {
      return ProfileFinding{ProfileVerdict::stalled_by_handler, row.name,
                            "Run it less often, with a filter such as .every(100), or move its work to a thread."};
    }
    if (row.kind == Activity::Kind::metric) {
      return ProfileFinding{ProfileVerdict::stalled_by_handler, row.name,
                            "Compute it on the validation data instead of on each training batch."};
    }
  }
  return std::nullopt;
}

std::optional<ProfileFinding> find_waiting_row(const ProfileFigures& figures) {
  // A rarer wait, as at the end of an epoch, is long only because the host was far ahead. That costs nothing.
  constexpr int64_t most_iterations_apart = 10;
  double host_seconds = 0;
  for (const ProfileRow& row : figures.rows) host_seconds += row.host_seconds;
  for (const ProfileRow& row : figures.rows) {
    if (row.kind != Activity::Kind::handler && row.kind != Activity::Kind::metric) continue;
    if (row.calls * most_iterations_apart < figures.iterations) continue;
    if (row.waiting_seconds > row.host_seconds / 2 && row.host_seconds >= blamed_share * host_seconds) {
      return ProfileFinding{ProfileVerdict::stalled_by_handler, row.name,
                            "It waits for the device, which then sits idle. Ask for values with read_later(), or "
                            "less often; the sync guard names the call that waits."};
    }
  }
  return std::nullopt;
}

std::optional<ProfileFinding> find_dense_embedding(const ProfileFigures& figures, const ProfileRow& step) {
  constexpr int64_t least_weights = 1'000'000;
  constexpr int64_t least_rows_per_index = 32;
  for (const auto& [rows, width, indices] : figures.dense_gradients) {
    if (rows * width < least_weights || rows < least_rows_per_index * indices) continue;
    return ProfileFinding{
        ProfileVerdict::dense_embedding, step.name,
        c10::str("A batch looks up ", detail::with_commas(indices), " of a table's ", detail::with_commas(rows),
                 " rows, but its gradient covers them all. Use kd::sparse_embedding(", rows, ", ", width,
                 ") with one of Kindling's optimizers.")};
  }
  return std::nullopt;
}

// A graph costs the host one launch, but each of its kernels takes the device a microsecond or two, however little it
// does.
std::optional<ProfileFinding> find_tiny_kernels(const ProfileFigures& figures, const ProfileRow& step) {
  constexpr double tiny_operator_seconds = 5e-6;
  constexpr double tiny_fused_seconds = 50e-6;
  if (figures.device.is_cpu()) return std::nullopt;
  const double seconds = step.seconds / static_cast<double>(step.calls);
  if (figures.path == StepPath::fused && seconds < tiny_fused_seconds) {
    return ProfileFinding{
        ProfileVerdict::bound_by_overhead, step.name,
        "The step is fused, and too small to keep a GPU busy. Use a larger batch, or try \"device\": \"cpu\"."};
  }
  if (figures.path != StepPath::graph || seconds >= tiny_operator_seconds * static_cast<double>(figures.operators))
    return std::nullopt;
  return ProfileFinding{ProfileVerdict::bound_by_overhead, step.name,
                        c10::str("Its graph is a chain of tiny kernels, from ", detail::with_commas(figures.operators),
                                 " operators. Use a fused step, which \"step\": \"auto\" takes for a small MLP or a "
                                 "recommender; or a larger batch; or try \"device\": \"cpu\".")};
}

std::optional<ProfileFinding> find_overhead(const ProfileFigures& figures, const ProfileRow& step) {
  constexpr int64_t least_operators = 10;
  if (figures.path != StepPath::eager || figures.operators < least_operators) return std::nullopt;
  const bool on_cpu = figures.device.is_cpu();
  const double tiny_seconds = on_cpu ? 10e-6 : 20e-6;
  if (step.seconds >= tiny_seconds * static_cast<double>(step.calls * figures.operators)) return std::nullopt;
  return ProfileFinding{
      ProfileVerdict::bound_by_overhead, step.name,
      c10::str("Its ", detail::with_commas(figures.operators), " operators are tiny. Use a larger batch, or ",
               "replay the step, with \"step\": \"graph\" or kd::CapturedStep(step). For an MLP, \"step\": \"auto\" "
               "takes the fused step, which is faster still.")};
}

std::optional<ProfileFinding> find_scaling_limit(const ProfileFigures& figures) {
  constexpr double uneven_share = 0.2;
  if (figures.ranks.empty()) return std::nullopt;
  const auto [lightest, busiest] = std::ranges::minmax_element(figures.ranks, {}, &RankTimes::working);
  const double seconds = busiest->working + busiest->communicating + busiest->waiting;
  if (busiest->working - lightest->working >= uneven_share * seconds) {
    return ProfileFinding{ProfileVerdict::uneven_ranks, c10::str("rank ", busiest - figures.ranks.begin()),
                          "Give the ranks equal batches and equal devices, and move work that only one rank does off "
                          "the training thread."};
  }
  // What even the busiest rank spends in waiting is the time that messages take.
  if (seconds - busiest->working < blamed_share * seconds) return std::nullopt;
  return ProfileFinding{ProfileVerdict::bound_by_communication, Activity{Activity::Kind::communication}.describe(),
                        "Exchanging the gradients takes too long, compared with the step. Use a larger batch, "
                        "accumulate, or take fewer ranks."};
}

ProfileFinding judge_profile(const ProfileFigures& figures) {
  const ProfileRow* step = row_of_kind(figures, Activity::Kind::step);
  if (step == nullptr || figures.iterations == 0) {
    return {ProfileVerdict::unmeasured, "", "Run for more iterations: the first ones are a warm-up, and are left out."};
  }
  if (const auto found = find_slow_row(figures)) return *found;
  if (const auto found = find_dense_embedding(figures, *step)) return *found;
  if (const auto found = find_scaling_limit(figures)) return *found;
  if (const auto found = find_waiting_row(figures)) return *found;
  if (const auto found = find_tiny_kernels(figures, *step)) return *found;
  if (const auto found = find_overhead(figures, *step)) return *found;
  return {ProfileVerdict::bound_by_compute, step->name,
          "The time goes into the model's arithmetic. Try mixed precision, a smaller model or a faster device."};
}

}  // namespace

ProfileReport detail::diagnose(ProfileFigures figures) {
  double seconds = 0;
  for (const ProfileRow& row : figures.rows) seconds += row.seconds;
  for (ProfileRow& row : figures.rows) row.share = seconds > 0 ? row.seconds / seconds : 0;
  std::ranges::stable_sort(figures.rows, std::ranges::greater(), &ProfileRow::seconds);
  ProfileFinding finding = judge_profile(figures);
  return {std::move(figures), finding.verdict, std::move(finding.culprit), std::move(finding.remedy)};
}

}  // namespace kindling
