#include <kindling/apps/trainer/sweep/trial_worker.hpp>

#include <kindling/apps/trainer/console/failure.hpp>
#include <kindling/apps/trainer/job/assembly.hpp>
#include <kindling/apps/trainer/sweep/input_files.hpp>
#include <kindling/apps/trainer/sweep/out_of_fold.hpp>
#include <kindling/apps/trainer/sweep/trial_data.hpp>
#include <kindling/apps/trainer/sweep/workers.hpp>
#include <kindling/engine/base/detail/excerpt.hpp>
#include <kindling/engine/device/device.hpp>
#include <kindling/engine/io/detail/atomic_file.hpp>
#include <kindling/handlers/nan_guard.hpp>

namespace kindling::trainer::detail {
namespace {

size_t checksum_of(const Document& config) { return std::hash<std::string>()(to_text(config.root())); }

Json failed_with(const char* status, const std::exception_ptr& failure) {
  return {{"status", status}, {"error", describe(failure)}};
}

Json only_validation(const Json& metrics) {
  Json some = Json::object();
  for (const auto& [name, value] : metrics.items()) {
    if (name.starts_with("val/")) some[name] = value;
  }
  return some;
}

class TrialWorker {
 public:
  TrialWorker(const Document& config, const Registry& registry, SweepFolder folder, int64_t number)
      : checksum_(checksum_of(config)),
        folder_(std::move(folder)),
        plan_(config, registry, folder_.stored_config()),
        files_(plan_),
        data_(plan_.options().folds),
        number_(number) {}

  Json answer(const Json& message) {
    if (message["config"] != checksum_) throw Error("the config has changed while the sweep was running");
    message["stamps"].get_to(stamps_);
    const TrialRequest request{
        message["kind"], {message["trial"], message["round"]}, message["fold"], message["shortening"]};
    if (request.kind == TrialRequest::Kind::check || request.kind == TrialRequest::Kind::train) return run(request);
    files_.require_unchanged(stamps_);

    std::vector<Safetensors> folds;
    for (int64_t fold = 1; fold <= plan_.options().folds; ++fold)
      folds.push_back(read_safetensors(folder_.predictions(request.attempt, fold)));
    const Document config = plan_.config_of(request.attempt.trial);
    const Splits splits = splits_of(config, plan_.options().folds);
    const Recipe recipe = read_recipe(config, plan_.registry(), &splits);
    Json result{{"status", "completed"}};
    if (request.kind == TrialRequest::Kind::write_out_of_fold) {
      kindling::detail::AtomicFile file(folder_.path / sweep_file::out_of_fold);
      result["lacks_ids"] = write_out_of_fold(folds, data_.folds_of_rows(), recipe, splits, file.temporary());
      files_.require_unchanged(stamps_);
      file.commit();
    } else {
      result.update(score_folds(folds, recipe, splits.task));
    }
    return result;
  }

 private:
  Splits splits_of(const Document& config, int64_t fold) {
    const Recipe recipe = read_recipe(config, plan_.registry());
    set_up_arithmetic(recipe);
    return data_.splits(recipe, fold);
  }

  // The workers share out the GPUs, unless the config names one.
  void choose_own_device(Document& config) const {
    const std::string name = config.root().value("device", "auto");
    const std::vector<at::Device> devices = available_devices();
    if (devices.size() > 1 && name != "cpu" && name.find(':') == std::string::npos)
      config.assign("device", devices[1 + number_ % (devices.size() - 1)].str());
  }

  std::unique_ptr<Job> make_job(const TrialRequest& request) {
    Document config = plan_.config_of(request.attempt.trial);
    choose_own_device(config);
    JobOptions options{.folder = folder_.path / sweep_file::records / c10::str("trial-", request.attempt.trial + 1),
                       .splits = splits_of(config, request.fold),
                       .is_trial = request.kind != TrialRequest::Kind::check};  // The best run has all the handlers.
    if (plan_.options().folds == 0) {
      if (options.splits->validation.rows() == 0)
        throw InputError("there is no validation data to score it on; set data.validation or sweep.folds");
      if (options.is_trial) options.splits->test = {};
    }
    if (request.shortening > 1) {
      const Limits limits = read_recipe(config, plan_.registry(), &*options.splits).limits;
      const auto shortened = [&](int64_t count) { return (count + request.shortening - 1) / request.shortening; };
      config.assign("train.epochs", shortened(*limits.epochs));
      if (limits.iterations) config.assign("train.iterations", shortened(*limits.iterations));
    }
    return std::make_unique<Job>(config, plan_.registry(), std::move(options));
  }

  // The config's metrics come first, and the loss last.
  static Json describe_trial(const Job& job) {
    Json goals = Json::object();
    const auto add = [&](const std::string& name) {
      if (const auto goal = job.score_goals().at(name)) goals[name] = *goal == Goal::maximize ? "maximize" : "minimize";
    };
    for (const auto& metric : job.recipe().metrics) add("val/" + metric.name);
    for (const auto& each : job.score_goals()) add(each.first);
    return {{"status", "completed"}, {"epochs", *job.recipe().limits.epochs}, {"goals", goals}};
  }

  // Whatever has come of other files than those that the sweep began with is dropped.
  Json run(const TrialRequest& request) {
    Safetensors fold;
    Json result = attempt(request, fold);
    files_.require_unchanged(stamps_);
    if (!fold.tensors.empty()) write_safetensors(folder_.predictions(request.attempt, request.fold), fold);
    return result;
  }

  Json attempt(const TrialRequest& request, Safetensors& fold) {
    std::unique_ptr<Job> job;
    try {
      job = make_job(request);
      if (request.kind == TrialRequest::Kind::check) return describe_trial(*job);
      job->train();
      if (plan_.options().folds == 0) {
        job->selection().settle(job->data());
        return {{"status", "completed"}, {"metrics", only_validation(job->selection().metrics())}};
      }
      fold = settle_fold(*job);
    } catch (const Diverged&) {
      return failed_with("diverged", std::current_exception());
    } catch (const InputError&) {
      return failed_with(request.kind == TrialRequest::Kind::check ? "refused" : "failed", std::current_exception());
    } catch (...) {
      return failed_with("failed",
                         job ? with_remedies(std::current_exception(), job->recipe()) : std::current_exception());
    }
    return {{"status", "completed"}};
  }

  size_t checksum_;
  SweepFolder folder_;
  SweepPlan plan_;
  InputFiles files_;
  TrialData data_;
  int64_t number_;
  std::vector<uint64_t> stamps_;
};

}  // namespace

Json message_for(const TrialRequest& request, const Document& config, const SweepFolder& folder,
                 const std::vector<uint64_t>& stamps) {
  const std::string& path = folder.path.native();  // It need not be UTF-8, as JSON's text must.
  return {{"kind", request.kind},
          {"trial", request.attempt.trial},
          {"round", request.attempt.round},
          {"fold", request.fold},
          {"shortening", request.shortening},
          {"config", checksum_of(config)},
          {"stamps", stamps},
          {"folder", std::vector<char>(path.begin(), path.end())}};
}

bool work_if_worker(const std::function<Document()>& read_config, const Registry& registry) {
  std::optional<TrialWorker> worker;
  return serve_if_worker([&](const Json& message, int64_t number) {
    const auto warnings = std::make_shared<std::vector<std::string>>();
    set_warning_sink([warnings](const std::string& warning) { warnings->push_back(warning); });
    try {
      const std::vector<char> folder = message["folder"];
      if (!worker)
        worker.emplace(read_config(), registry, SweepFolder{std::string(folder.begin(), folder.end())}, number);
      Json answer = worker->answer(message);
      answer["warnings"] = *warnings;
      return answer;
    } catch (...) {
      return failed_with("fatal", std::current_exception());
    }
  });
}

}  // namespace kindling::trainer::detail
