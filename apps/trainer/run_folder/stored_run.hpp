// What a run's folder means to this release. All that older runs need is done here, when they are opened.
#pragma once

#include <filesystem>
#include <string>

#include <kindling/apps/trainer/config/document.hpp>

namespace kindling::trainer::detail {

struct StoredRun {
  /// `given` is what the user says of the run now, which may tell where its data has gone. A file that the folder lacks
  /// is left empty. `preprocessing` is the name of the file to take.
  static StoredRun open(const std::filesystem::path& folder, const char* preprocessing, const Document& given);

  Document config;
  std::string preprocessing;
};

/// Whether a stored config is of release 0.2.0 or an earlier one, whose defaults were others.
bool has_older_defaults(const Json& resolved);

/// Unless the config chooses them, it gets the stored run's kernels, shuffling and version of `tabular`. A run that
/// does not name one of these is from before there was a choice.
void keep_arithmetic(Document& config, const Json& resolved);

/// Spells out what the keys that are absent or "auto" meant to those releases, but for `train.select`. If the data
/// is no longer where `config` says, it may be where `moved` says.
void take_older_defaults(Document& config, const Document& moved = {});

/// The config with which a run resumes: each key that `given` leaves open has its `stored` value.
Document with_stored_values(Document given, Json stored, const std::filesystem::path& folder);

}  // namespace kindling::trainer::detail
