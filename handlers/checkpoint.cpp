#include <kindling/handlers/checkpoint.hpp>

#include <algorithm>
#include <cmath>

#include <kindling/engine/base/detail/require.hpp>
#include <kindling/engine/base/detail/worker.hpp>
#include <kindling/engine/engine.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/engine/io/detail/folder_lock.hpp>
#include <kindling/engine/update/update.hpp>
#include <kindling/handlers/detail/checkpoint_folder.hpp>

namespace kindling {
namespace {

// Of the tensors that training goes on from: weights, the optimizers' state and accumulated gradients. A handler may
// well keep a NaN, and under loss scaling gradients overflow now and then.
std::set<std::string> keys_not_finite(const Engine& engine, const StateDict& state) {
  const detail::EngineParts& parts = detail::parts_of(engine);
  std::vector<std::string> prefixes{"parameters/"};
  for (const detail::Tracked& each : parts.tracked.objects()) {
    const auto is_unscaled_update = [&](const Update* update) { return update == each.identity && !update->scaler(); };
    if (each.model || each.optimizer || std::ranges::any_of(parts.updates.members(), is_unscaled_update))
      prefixes.push_back(c10::str("objects/", detail::as_key(each.name), '/'));
  }
  std::set<std::string> keys;
  for (const NamedTensor& each : state.tensors()) {
    std::string_view key = each.name;
    if (key.starts_with("ranks/")) key.remove_prefix(key.find('/', key.find('/') + 1) + 1);
    if (std::ranges::none_of(prefixes, [&](const std::string& prefix) { return key.starts_with(prefix); })) continue;
    // The sum is the cheaper test, but may overflow. LibTorch has neither test for floats of 8 bits.
    if (!each.tensor.is_floating_point() || each.tensor.element_size() == 1) continue;
    if (std::isfinite(each.tensor.sum().item<double>())) continue;
    if (!each.tensor.isfinite().all().item<bool>()) keys.insert(each.name);
  }
  return keys;
}

}  // namespace

Checkpoint::Checkpoint(std::filesystem::path folder, CheckpointOptions options)
    : folder_(std::move(folder)),
      options_(std::move(options)),
      monitor_(options_.monitor),
      worker_(std::make_shared<detail::Worker>()) {
  detail::require_at_least("keep", options_.keep, 1);
  detail::require_at_least("keep_best", options_.keep_best, 0);
  detail::require_not_negative("min_seconds", options_.min_seconds);
}

void Checkpoint::attach(Engine& engine) {
  const auto write_if_new = [this](Engine& e) {
    // The end of the last epoch may have brought one more update.
    const bool is_stale = e.state().status == Status::completed && written_at_ == iteration_completed;
    if (e.state().global_step != written_step_ || is_stale) write(e);
  };
  const auto require_savable = [](Engine& e) {
    for (const auto& [label, optimizer] : e.tracked_optimizers()) detail::require_savable(*optimizer);
    detail::parts_of(e).step_writes.require_saved(detail::parts_of(e));
  };
  detail::parts_of(engine).step_writes.always_watch();
  engine.on(started | iteration_completed.once(), require_savable, {Stage::step});
  engine.on(started, [this](Engine& e) { begin(e); }, {Stage::step});
  if (options_.keep_best > 0) {
    const auto write_if_good = [this](Engine& e) {
      const auto score = monitor_.poll(e);
      if (!score) return;
      const std::vector<Scored> before = best_;
      if (ranks_among_best(e.state().global_step, *score) && !write(e)) best_ = before;
    };
    engine.on(monitor_.trigger(), write_if_good, {Stage::checkpoint});
    engine.on(completed, [this](Engine& e) {
      if (best_.empty()) monitor_.warn_if_never_seen(e);
    });
  }
  const auto write_once = [this](Engine& e) {
    if ((e.state().global_step != written_step_ || e.event() != written_at_) && has_waited(e)) write(e);
  };
  engine.on(options_.when, write_once, {Stage::checkpoint});
  // A resumed run fires `completed` again, so what its handlers do, such as restoring the best weights, is not saved.
  engine.on(completed, write_if_new, {Stage::guard});
  engine.on(interrupted, write_if_new, {Stage::checkpoint});
  engine.on(iteration_completed.every(std::chrono::seconds(1)), [this] { worker_->check(); }, {Stage::checkpoint});
  const auto finish = [this] {
    const auto held_until_done = std::exchange(lock_, nullptr);
    worker_->wait();
  };
  engine.on(completed | interrupted | exception_raised, finish, {Stage::checkpoint});
}

void Checkpoint::lock(const Engine& engine) {
  if (engine.group().rank() == 0 && !lock_) lock_ = std::make_shared<detail::FolderLock>(folder_);
}

void Checkpoint::begin(Engine& engine) {
  const bool is_first = engine.group().rank() == 0;
  lock(engine);
  if (std::exchange(options_.resume, false)) resume_from(folder_, engine);
  written_time_ = std::chrono::steady_clock::now();
  const auto steps = is_first ? detail::checkpoint_steps(folder_) : std::vector<int64_t>();
  const int64_t step = engine.state().global_step;
  written_step_ =
      std::stoll(engine.group().from_first("list checkpoints", std::to_string(steps.empty() ? -1 : steps.back())));
  if (written_step_ > step) {
    throw InputError(folder_.string(), " holds another run's checkpoints, up to step ", written_step_,
                     ", and this one is at step ", step, "; resume from them, or choose another folder");
  }
  if (!is_first) return;
  // An earlier attempt may have been killed in the middle of these.
  detail::remove_unfinished_files(folder_);
  if (written_step_ == step) detail::prune_checkpoints(folder_, options_.keep, spared_steps());
}

bool Checkpoint::ranks_among_best(int64_t step, double score) {
  if (std::isnan(score)) return false;
  const auto is_worse = [&](const Scored& other) {
    return monitor_.goal() == Goal::minimize ? other.score > score : other.score < score;
  };
  const auto place = std::ranges::find_if(best_, is_worse);
  if (place - best_.begin() >= options_.keep_best) return false;
  best_.insert(place, {step, score});
  if (std::ssize(best_) > options_.keep_best) best_.resize(options_.keep_best);
  return true;
}

// The ranks save together, so all go by the first one's clock.
bool Checkpoint::has_waited(const Engine& engine) const {
  if (options_.min_seconds == 0) return true;
  const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - written_time_;
  return engine.group().from_first("time a checkpoint", waited.count() >= options_.min_seconds ? "due" : "") == "due";
}

// A model may hold infinities on purpose, so a tensor counts only if a checkpoint that could be evicted has it finite.
std::string Checkpoint::newly_not_finite(const Engine& engine, const StateDict& snapshot) {
  const std::set<std::string> keys = keys_not_finite(engine, snapshot);
  if (keys.empty()) return {};
  for (const auto& path : checkpoints_in(folder_)) {
    try {
      if (!never_finite_) never_finite_ = keys_not_finite(engine, read_checkpoint(path));
    } catch (const DamagedCheckpoint&) {  // NOLINT(bugprone-empty-catch): the next one tells.
    }
  }
  for (const std::string& key : keys) {
    if (never_finite_ && !never_finite_->contains(key)) return key;
  }
  return {};
}

bool Checkpoint::write(Engine& engine) {
  lock(engine);     // After an interrupt there is no second `started`.
  worker_->wait();  // So that there is one snapshot in memory at most.
  const auto participants = detail::parts_of(engine).save_participants.members();
  for (const detail::SaveParticipant* each : participants) each->check_before_save(engine);
  const AllowSync deliberate;
  const StateDict state = engine.save();
  written_step_ = engine.state().global_step;
  written_at_ = engine.event();
  written_time_ = std::chrono::steady_clock::now();
  const bool is_first = engine.group().rank() == 0;
  StateDict on_host = is_first ? state.on_host() : StateDict();
  const std::string spoilt =
      engine.group().from_first("check a checkpoint", is_first ? newly_not_finite(engine, on_host) : "");
  if (!std::exchange(has_diverged_, !spoilt.empty()) && has_diverged_ && is_first) {
    warn(c10::str("training diverged: \"", spoilt, "\" is NaN or infinite after iteration ", engine.iteration(),
                  ", so ", folder_.string(),
                  " keeps its checkpoints and gets no new ones; a NanGuard would end the run here"));
  }
  if (has_diverged_ || !is_first) return !has_diverged_;

  std::vector<std::function<void()>> syncs(participants.size());
  std::ranges::transform(participants, syncs.begin(), &detail::SaveParticipant::begin_sync);
  worker_->push([syncs, snapshot = std::move(on_host), folder = folder_, step = written_step_, keep = options_.keep,
                 spared = spared_steps()] {
    for (const auto& wait_for_sync : syncs) wait_for_sync();
    write_checkpoint(detail::checkpoint_path(folder, step), snapshot);
    detail::prune_checkpoints(folder, keep, spared);
  });
  return true;
}

std::vector<int64_t> Checkpoint::spared_steps() const {
  std::vector<int64_t> steps = formerly_best_;
  std::ranges::transform(best_, std::back_inserter(steps), &Scored::step);
  return steps;
}

std::optional<std::filesystem::path> Checkpoint::best_file() const {
  if (best_.empty()) return std::nullopt;
  return detail::checkpoint_path(folder_, best_.front().step);
}

StateDict Checkpoint::save() const {
  StateDict state;
  state.nest("monitor", monitor_.save());
  for (size_t i = 0; i < best_.size(); ++i) {
    state.set(c10::str("best/", i, "/step"), best_[i].step);
    state.set(c10::str("best/", i, "/score"), best_[i].score);
  }
  for (size_t i = 0; i < formerly_best_.size(); ++i) state.set(c10::str("formerly_best/", i), formerly_best_[i]);
  return state;
}

void Checkpoint::load(const StateDict& state) {
  monitor_.load(state.child("monitor"));
  best_.clear();
  formerly_best_.clear();
  for (size_t i = 0; state.contains(c10::str("formerly_best/", i)); ++i)
    formerly_best_.push_back(state.integer(c10::str("formerly_best/", i)));
  for (size_t i = 0; state.contains(c10::str("best/", i, "/step")); ++i) {
    const Scored saved{state.integer(c10::str("best/", i, "/step")), state.number(c10::str("best/", i, "/score"))};
    monitor_.has_seen() ? best_.push_back(saved) : formerly_best_.push_back(saved.step);
  }
}

std::vector<std::filesystem::path> checkpoints_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  for (const int64_t step : detail::checkpoint_steps(folder)) paths.push_back(detail::checkpoint_path(folder, step));
  return paths;
}

std::optional<std::filesystem::path> resume_from(const std::filesystem::path& folder, Engine& engine) {
  return detail::resume_from(folder, engine, /*may_begin=*/true);
}

std::optional<std::filesystem::path> detail::resume_from(const std::filesystem::path& folder, Engine& engine,
                                                         bool may_begin) {
  // The first rank reads for all, so the others need not see its files.
  ProcessGroup& group = engine.group();
  std::optional<std::filesystem::path> resumed;
  std::vector<std::filesystem::path> damaged;
  StateDict state;
  for (auto paths = group.rank() == 0 ? checkpoints_in(folder) : damaged; !resumed && !paths.empty();
       paths.pop_back()) {
    try {
      state = read_checkpoint(paths.back());
      resumed = paths.back();
    } catch (const DamagedCheckpoint& error) {
      warn(c10::str("passing over a damaged checkpoint: ", error.what()));
      damaged.push_back(paths.back());
    }
  }
  if (const std::string path = group.from_first("resume", resumed.value_or("")); !path.empty()) {
    resumed = path;
    if (group.size() > 1)
      state = detail::decode_checkpoint(group.from_first("resume", detail::encode_checkpoint(state)));
    try {
      engine.load(state);
    } catch (const InputError& error) {
      throw InputError("cannot resume from ", path, ": ", error.what());
    }
  }
  if (!resumed && !may_begin) return std::nullopt;
  if (!resumed && !group.from_first("resume", damaged.empty() ? "" : "damaged").empty()) {
    throw InputError("every checkpoint in ", folder.string(), " is damaged; put back a whole one from a backup, ",
                     "or to start over, move that folder away");
  }
  // Only now, so that a run that is refused leaves the folder as it was.
  for (const auto& path : damaged) {
    std::error_code error;
    std::filesystem::rename(path, path.string() + ".damaged", error);
    if (error) throw InputError("cannot set ", path.string(), " aside: ", error.message());
  }
  if (resumed) return resumed;
  for (SaveParticipant* each : parts_of(engine).save_participants.members()) each->start_over();
  return std::nullopt;
}

}  // namespace kindling
