#include <kindling/handlers/detail/mlflow_client.hpp>

#include <cmath>

#include <nlohmann/json.hpp>

#include <kindling/handlers/detail/log_names.hpp>
#include <kindling/handlers/detail/mlflow_input.hpp>

namespace kindling::detail {
namespace {

using Json = nlohmann::json;

constexpr const char* mlflow_api = "/api/2.0/mlflow/";
constexpr const char* run_key_tag = "kindling.run_key";
constexpr size_t longest_param = 6000;
constexpr size_t longest_tag = 5000;

std::string cause_of(const HttpReply& reply) {
  if (reply.status == 0) return reply.body;
  std::string cause = c10::str("HTTP ", reply.status);
  const Json body = Json::parse(reply.body, nullptr, /*allow_exceptions=*/false);
  if (body.contains("error_code") && body["error_code"].is_string()) {
    const auto code = body["error_code"].get<std::string>();
    if (code.size() < 50 && code.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == std::string::npos)
      cause += ' ' + code;
  }
  if (reply.status == 200) cause += ", but not MLflow's reply";
  if (reply.status / 100 == 3) cause += ", a redirect; give the uri that it leads to";
  if (reply.status == 401) cause += "; check MLFLOW_TRACKING_USERNAME and _PASSWORD, or _TOKEN";
  if (reply.status == 403) cause += "; check your permissions, and the server's --allowed-hosts";
  return cause;
}

Json answer_in(const HttpReply& reply) {
  Json answer = Json::parse(reply.body, nullptr, /*allow_exceptions=*/false);
  if (reply.status != 200 || !answer.is_object()) throw MlflowFailure(reply);
  return answer;
}

Json mlflow_number(double value) {
  if (std::isfinite(value)) return value;
  return std::isnan(value) ? "NaN" : (value > 0 ? "Infinity" : "-Infinity");
}

}  // namespace

int64_t milliseconds_now() {
  return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now().time_since_epoch()).count();
}

MlflowFailure::MlflowFailure(const HttpReply& reply)
    : Error(cause_of(reply)), status(reply.status), retry_after(reply.retry_after) {}

bool MlflowFailure::is_transient() const { return status == 0 || status == 408 || status == 429 || status >= 500; }

Json MlflowClient::get(const std::string& call) const {
  return answer_in(http_request(server_, mlflow_api + call, "", *cancelled_));
}

Json MlflowClient::post(const std::string& call, const Json& body) const {
  return answer_in(http_request(server_, mlflow_api + call, body.dump(), *cancelled_));
}

std::string MlflowClient::experiment_id() const {
  const std::string name = valid_utf8(options_.experiment);
  const auto look_up = [&] {
    const Json answer = get("experiments/get-by-name?experiment_name=" + percent_encoded(name));
    if (answer.at("experiment").value("lifecycle_stage", "") == "deleted")
      throw Error("the experiment \"", name, "\" is deleted; restore it, or name another");
    return answer.at("experiment").at("experiment_id").get<std::string>();
  };
  try {
    return look_up();
  } catch (const MlflowFailure& failure) {
    if (failure.status != 404) throw;
  }
  try {
    return post("experiments/create", {{"name", name}}).at("experiment_id").get<std::string>();
  } catch (const MlflowFailure& failure) {
    if (failure.status != 400) throw;
  }
  return look_up();  // Another run has just created it.
}

bool MlflowClient::adopt(const Json& run) {
  if (run.at("info").value("lifecycle_stage", "") == "deleted") return false;
  run_.id = run.at("info").at("run_id").get<std::string>();
  for (const Json& param : run.value("/data/params"_json_pointer, Json::array()))
    fixed_params_[param.at("key").get<std::string>()] = param.value("value", "");
  return true;
}

std::string MlflowClient::open() {
  bool is_gone = false;
  if (!run_.id.empty()) {
    try {
      if (adopt(get("runs/get?run_id=" + percent_encoded(run_.id)).at("run"))) return run_.id;
    } catch (const MlflowFailure& failure) {
      if (failure.status != 404) throw;
    }
    is_gone = true;
  }
  const std::string experiment = experiment_id();
  // From here on it may, as a server can create the run and fail to say so.
  if (std::exchange(run_.may_exist, true)) {
    const Json found = post(
        "runs/search",
        {{"experiment_ids", Json::array({experiment})},
         {"filter", c10::str("tags.`", run_key_tag, "` = '", run_.key, "' and attributes.start_time >= ", run_.since)},
         {"order_by", Json::array({"attributes.start_time DESC"})},
         {"max_results", 1}});
    for (const Json& run : found.value("runs", Json::array())) {
      if (adopt(run)) return run_.id;
    }
  }
  Json request{{"experiment_id", experiment},
               {"start_time", run_.since > 0 ? run_.since : milliseconds_now()},
               {"tags", Json::array({Json{{"key", run_key_tag}, {"value", run_.key}}})}};
  if (!options_.run_name.empty()) request["run_name"] = mlflow_value(options_.run_name, 250);
  adopt(post("runs/create", request).at("run"));
  if (is_gone)
    warn(c10::str("MLflow at ", server_.url, " no longer has the saved run, so logging goes on in a new one"));
  return run_.id;
}

void MlflowClient::send_entries(const char* kind, const std::map<std::string, std::string>& entries) const {
  constexpr size_t most_entries = 100;
  constexpr size_t enough_bytes = 900'000;  // With one more entry, it is still under a megabyte.
  for (auto entry = entries.begin(); entry != entries.end();) {
    Json batch = Json::array();
    for (size_t bytes = 0; entry != entries.end() && batch.size() < most_entries && bytes < enough_bytes; ++entry) {
      batch.push_back({{"key", entry->first}, {"value", entry->second}});
      bytes += batch.back().dump(-1, ' ', /*ensure_ascii=*/true).size();
    }
    post("runs/log-batch", {{"run_id", run_.id}, {kind, batch}});
  }
}

void MlflowClient::send_params_and_tags() const {
  std::map<std::string, std::string> params;
  std::map<std::string, std::string> tags;
  for (const auto& [name, text] : options_.params) {
    const std::string key = mlflow_key(name);
    const std::string value = mlflow_value(text, longest_param);
    const auto fixed = fixed_params_.find(key);
    if (fixed == fixed_params_.end()) {
      params[key] = value;
    } else if (fixed->second != value) {
      tags[key] = mlflow_value(text, longest_tag);
    }
  }
  for (const auto& [name, text] : options_.tags) tags[mlflow_key(name)] = mlflow_value(text, longest_tag);
  send_entries("params", params);
  send_entries("tags", tags);
}

void MlflowClient::send_points(const std::vector<MlflowPoint>& points) const {
  Json metrics = Json::array();
  for (const auto& [key, value, step, time] : points)
    metrics.push_back({{"key", key}, {"value", mlflow_number(value)}, {"step", step}, {"timestamp", time}});
  post("runs/log-batch", {{"run_id", run_.id}, {"metrics", metrics}});
}

void MlflowClient::send_status(const std::string& status) const {
  Json request{{"run_id", run_.id}, {"status", status}};
  if (status != "RUNNING") request["end_time"] = milliseconds_now();
  post("runs/update", request);
}

}  // namespace kindling::detail
