#include <kindling/engine/data/source.hpp>

namespace kindling {

bool Source::next(Batch& batch) {
  if (exhausted_) return false;
  if (!open_) reopen(position_);
  ++position_.batch;  // A batch that fails to load is consumed too.
  if (fetch(batch)) return true;
  --position_.batch;
  exhausted_ = true;
  open_ = position_.batch > 0;  // A source that was empty may have been filled by the time it is asked again.
  return false;
}

void Source::reopen(Position target) {
  open_ = exhausted_ = false;
  begin_pass(target.pass);
  if (target.batch > 0) skip(target.batch);
  position_ = target;
  open_ = true;
}

void Source::skip(int64_t batches) {
  warn(c10::str("this data cannot save its position, so the run resumes by skipping ", batches,
                " batches; that is inexact if the data is shuffled or changes"));
  Batch dropped;
  for (int64_t i = 0; i < batches && fetch(dropped); ++i) {
  }
}

Source::Iterator Source::begin() {
  const auto batches = size();
  if (exhausted_ || (batches && position_.batch >= *batches)) seek({position_.pass + 1, 0});
  return Iterator(*this);
}

}  // namespace kindling
