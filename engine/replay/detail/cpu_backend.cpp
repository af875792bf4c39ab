#include <algorithm>

#include <c10/core/CPUAllocator.h>

#include <kindling/engine/replay/detail/backend.hpp>
#include <kindling/engine/replay/detail/program.hpp>

namespace kindling::detail {
namespace {

struct Workspace {
  c10::DataPtr memory;
  size_t bytes = 0;
};

class CpuBackend final : public ReplayBackend {
 public:
  explicit CpuBackend(std::shared_ptr<Workspace> workspace) : workspace_(std::move(workspace)) {}

  [[nodiscard]] std::unique_ptr<ReplayBackend> make_sibling() const override {
    return std::make_unique<CpuBackend>(workspace_);
  }

  [[nodiscard]] OpTrace trace(const Work& work) override {
    program_.reset();
    tape_ = {};
    tape_ = Tape::of(work);
    OpTrace trace = std::move(tape_.trace);
    tape_.trace = {.calls = {}, .obstacle = {}, .held = {}, .interludes = trace.interludes};
    const auto was_drawn_from = [&](size_t state) { return random_states_.contains(state); };
    if (!trace.obstacle && std::ranges::any_of(tape_.random_states, was_drawn_from))
      trace.obstacle = "it seeds a random generator, which a replay would not do again";
    random_states_ = tape_.random_states;
    return trace;
  }

  [[nodiscard]] bool records_apart() const override { return false; }

  void replay() override {
    if (!program_) program_ = std::make_unique<Program>(std::move(tape_));
    if (const size_t bytes = program_->workspace_bytes(); workspace_->bytes < bytes) {
      release_memory();
      *workspace_ = {c10::GetCPUAllocator()->allocate(bytes), bytes};
    }
    program_->run(workspace_->memory.get());
  }

  void release_memory() override { *workspace_ = {}; }

 private:
  std::shared_ptr<Workspace> workspace_;
  /// The last trace's, until the program takes it.
  Tape tape_;
  std::set<size_t> random_states_;
  std::unique_ptr<Program> program_;
};

}  // namespace

std::unique_ptr<ReplayBackend> make_cpu_backend() {
  return std::make_unique<CpuBackend>(std::make_shared<Workspace>());
}

}  // namespace kindling::detail
