#include <kindling/engine/distributed/detail/board.hpp>

#include <algorithm>
#include <array>
#include <filesystem>
#include <random>
#include <thread>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace kindling::detail {
namespace {

// Each rank locks its own byte of the file. The kernel lets go of it when the rank ends, however that happens.
struct flock sign_of_life(size_t rank) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = static_cast<off_t>(rank), .l_len = 1, .l_pid = 0};
}

}  // namespace

struct Board::Sheet {
  alignas(64) std::array<std::byte, max_bytes> bytes;
  size_t length;
};

// The memory has no name in any folder, so no crash leaves it behind. The others open it through rank 0's descriptor.
std::unique_ptr<Board> Board::join(const Meeting& meeting, const Gather& gather) {
  std::unique_ptr<Board> board(new Board(meeting));
  std::string offer;
  if (board->own_rank() == 0 && meeting.launch.local_size == meeting.launch.size) {
    const std::string name = c10::str("kindling-", std::random_device()());
    board->file_ = memfd_create(name.c_str(), MFD_CLOEXEC);
    if (ftruncate(board->file_, static_cast<off_t>(board->total_bytes())) == 0 && board->map()) {
      for (size_t i = 0; i < board->ranks() * board->ranks(); ++i) sem_init(board->bell(0, 0) + i, /*pshared=*/1, 0);
      offer = c10::str("/proc/", getpid(), "/fd/", board->file_, ' ', name);
    }
  }
  offer = gather(offer).front();
  if (offer.empty()) return nullptr;

  bool has_joined = board->own_rank() == 0;
  const std::string path = offer.substr(0, offer.find(' '));
  // In another container, that path may be some other file.
  if (std::error_code absent;
      !has_joined &&
      std::filesystem::read_symlink(path, absent).string().starts_with("/memfd:" + offer.substr(path.size() + 1))) {
    board->file_ = open(path.c_str(), O_RDWR | O_CLOEXEC);
    has_joined = board->map();
  }
  return std::ranges::any_of(gather(has_joined ? "joined" : ""), &std::string::empty) ? nullptr : std::move(board);
}

bool Board::map() {
  struct flock lock = sign_of_life(own_rank());
  if (fcntl(file_, F_OFD_SETLK, &lock) != 0) return false;
  void* memory = mmap(nullptr, total_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, file_, 0);
  if (memory != MAP_FAILED) sheets_ = static_cast<Sheet*>(memory);
  return sheets_ != nullptr;
}

Board::~Board() {
  if (sheets_ != nullptr) munmap(sheets_, total_bytes());
  if (file_ >= 0) close(file_);
}

size_t Board::total_bytes() const noexcept { return 2 * ranks() * sizeof(Sheet) + ranks() * ranks() * sizeof(sem_t); }

// A rank may post the next round while a slower one still reads this one, so the rounds take turns on two sheets.
Board::Sheet& Board::sheet_of(size_t rank) const noexcept { return sheets_[2 * rank + round_ % 2]; }

sem_t* Board::bell(size_t from, size_t to) const noexcept {
  return reinterpret_cast<sem_t*>(sheets_ + 2 * ranks()) + from * ranks() + to;
}

void Board::post(Bytes message) {
  ++round_;
  Sheet& sheet = sheet_of(own_rank());
  std::ranges::copy(message, sheet.bytes.begin());
  sheet.length = message.size();
  for (size_t rank = 0; rank < ranks(); ++rank) sem_post(bell(own_rank(), rank));
}

std::vector<Board::Bytes> Board::collect() {
  std::vector<Bytes> messages;
  for (size_t rank = 0; rank < ranks(); ++rank) {
    wait_for(rank);
    messages.emplace_back(sheet_of(rank).bytes.data(), sheet_of(rank).length);
  }
  return messages;
}

void Board::wait_for(size_t rank) const {
  using namespace std::chrono;
  sem_t* const own = bell(rank, own_rank());
  const auto began = steady_clock::now();
  // Ranks in step arrive sooner than a sleeping thread would wake.
  while (steady_clock::now() - began < microseconds(200)) {
    if (sem_trywait(own) == 0) return;
    std::this_thread::yield();
  }
  while (true) {
    struct flock lock = sign_of_life(rank);
    const bool has_gone = rank != own_rank() && fcntl(file_, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
    const int64_t end = nanoseconds(system_clock::now().time_since_epoch() + milliseconds(50)).count();
    const timespec deadline{end / std::nano::den, end % std::nano::den};
    if (sem_timedwait(own, &deadline) == 0) return;
    if (has_gone) throw Error("rank ", rank, " has gone");
    if (steady_clock::now() - began > meeting_.timeout) throw Error("Timed out");
  }
}

}  // namespace kindling::detail
