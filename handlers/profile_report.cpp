#include <kindling/handlers/profile_report.hpp>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include <kindling/engine/base/detail/names.hpp>

namespace kindling {
namespace {

std::string verdict_in_words(const ProfileReport& report) {
  switch (report.verdict) {
    case ProfileVerdict::starved_of_data: return "starved of data";
    case ProfileVerdict::stalled_by_handler: return "stalled by " + report.culprit;
    case ProfileVerdict::dense_embedding: return "dense gradients on a large embedding";
    case ProfileVerdict::bound_by_overhead: return "bound by overhead";
    case ProfileVerdict::bound_by_compute: return "bound by compute";
    case ProfileVerdict::uneven_ranks: return "the other ranks wait for " + report.culprit;
    case ProfileVerdict::bound_by_communication: return "bound by communication";
    case ProfileVerdict::unmeasured: break;
  }
  return "nothing was measured";
}

std::string profile_table(const ProfileReport& report) {
  const std::string heading = "activity";
  size_t longest = heading.size();
  for (const ProfileRow& row : report.rows) longest = std::max(longest, detail::printable(row.name).size());

  std::ostringstream table;
  table << std::fixed;
  const auto line = [&](const std::string& name, const auto& calls, const auto& seconds, const auto& share,
                        const auto& host_seconds) {
    table << name << std::string(longest - name.size(), ' ') << std::setw(12) << calls;
    table << std::setprecision(4) << std::setw(12) << seconds << std::setprecision(1) << std::setw(8) << share;
    if (!report.device.is_cpu()) table << std::setprecision(4) << std::setw(14) << host_seconds;
    table << '\n';
  };
  line(heading, "calls", "seconds", "%", "host seconds");
  for (const ProfileRow& row : report.rows)
    line(detail::printable(row.name), detail::with_commas(row.calls), row.seconds, 100 * row.share, row.host_seconds);
  return table.str();
}

std::string operators_table(std::vector<OperatorTime> operators) {
  constexpr size_t most_rows = 15;
  if (operators.empty()) return {};
  std::ranges::sort(operators, std::greater(), &OperatorTime::seconds);
  double total = 0;
  for (const OperatorTime& each : operators) total += each.seconds;
  operators.resize(std::min(operators.size(), most_rows));
  std::ostringstream table;
  table << std::fixed << "\noperator of one step                     calls          ms       %   GFLOP/s\n";
  for (const auto& [name, calls, seconds, flop] : operators) {
    table << std::left << std::setw(38) << detail::printable(name) << std::right << std::setw(8) << calls
          << std::setprecision(2) << std::setw(12) << 1e3 * seconds << std::setprecision(1) << std::setw(8)
          << 100 * seconds / total;
    if (flop > 0) table << std::setprecision(0) << std::setw(10) << 1e-9 * flop / seconds;
    table << '\n';
  }
  return table.str();
}

std::string ranks_table(const std::vector<RankTimes>& ranks) {
  if (ranks.empty()) return {};
  std::ostringstream table;
  table << std::fixed << std::setprecision(4) << "\nrank     working  communicating     waiting\n";
  double working = 0;
  double all = 0;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    const RankTimes& times = ranks[rank];
    table << std::setw(4) << rank << std::setw(12) << times.working << std::setw(15) << times.communicating
          << std::setw(12) << times.waiting << '\n';
    working += times.working;
    all += times.working + times.communicating + times.waiting;
  }
  table << std::setprecision(1) << "\nscaling    the ranks work " << 100 * working / all << "% of the time, so "
        << ranks.size() << " are at most " << static_cast<double>(ranks.size()) * working / all
        << " times as fast as one";
  return table.str();
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const ProfileReport& report) {
  if (report.verdict != ProfileVerdict::unmeasured) {
    out << profile_table(report) << operators_table(report.operator_times) << ranks_table(report.ranks)
        << "\nmeasured   " << detail::with_commas(report.iterations) << " iterations on " << report.device << '\n';
  }
  return out << "verdict    " << detail::printable(verdict_in_words(report)) << "\nremedy     "
             << detail::printable(report.remedy) << '\n';
}

}  // namespace kindling
