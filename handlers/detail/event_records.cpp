// Field numbers are those of TensorBoard's event.proto, summary.proto, histogram.proto and tensor.proto.
#include <kindling/handlers/detail/event_records.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cmath>
#include <numeric>

#include <kindling/engine/io/detail/checksum.hpp>
#include <kindling/engine/io/detail/proto.hpp>
#include <kindling/handlers/detail/png.hpp>

namespace kindling::detail {
namespace {

std::string summary_of(const std::string& tag, const Proto& content) {
  return Proto().message(1, Proto().text(1, tag).raw(content.bytes)).bytes;
}

std::string with_masked_crc(const std::string& bytes) {
  return bytes + little_endian<uint32_t>(std::rotr(crc32c(bytes), 15) + 0xa282ead8U);
}

std::string event_record(int64_t step, const Proto& content) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  const std::string event = Proto().float64(1, now.count()).integer(2, step).raw(content.bytes).bytes;
  return with_masked_crc(little_endian<uint64_t>(event.size())) + with_masked_crc(event);
}

// TensorBoard renders Markdown, but not within a fence, and nothing in the text can close one this long.
std::string fenced(const std::string& text) {
  std::string fence = "```";
  size_t run = 0;
  for (const char letter : text) {
    run = letter == '`' ? run + 1 : 0;
    if (run == fence.size()) fence += '`';
  }
  return fence + '\n' + text + '\n' + fence;
}

}  // namespace

std::string scalar_summary(const std::string& tag, double value) {
  return summary_of(tag, Proto().float32(2, static_cast<float>(value)));
}

std::string histogram_summary(const std::string& tag, const Histogram& histogram) {
  const double total = std::accumulate(histogram.counts.begin(), histogram.counts.end(), 0.0);
  // Bins of no width would all be drawn in one place.
  const std::vector<double> counts = histogram.min < histogram.max ? histogram.counts : std::vector{total};
  std::vector<double> upper_edges(counts.size());
  for (size_t bin = 0; bin < counts.size(); ++bin) {
    upper_edges[bin] =
        std::lerp(histogram.min, histogram.max, static_cast<double>(bin + 1) / static_cast<double>(counts.size()));
  }
  Proto content;
  content.float64(1, histogram.min).float64(2, histogram.max).float64(3, total);
  content.float64(4, histogram.sum).float64(5, histogram.sum_of_squares).packed(6, upper_edges).packed(7, counts);
  return summary_of(tag, Proto().message(5, content));
}

std::string image_summary(const std::string& tag, const at::Tensor& image) {
  Proto content;
  content.integer(1, image.size(0)).integer(2, image.size(1)).integer(3, image.size(2)).text(4, png_file(image));
  return summary_of(tag, Proto().message(4, content));
}

std::string text_summary(const std::string& tag, const std::string& text) {
  constexpr int string_type = 7;
  const Proto tensor = Proto().integer(1, string_type).message(2, Proto()).text(8, fenced(text));
  const Proto metadata = Proto().message(1, Proto().text(1, "text"));
  return summary_of(tag, Proto().message(8, tensor).message(9, metadata));
}

std::string opening_records(int64_t first_step) {
  constexpr int session_start = 1;
  const std::string version = event_record(0, Proto().text(3, "brain.Event:2"));
  return version + event_record(first_step, Proto().message(7, Proto().integer(1, session_start)));
}

std::string summary_record(int64_t step, const std::string& summary) {
  return event_record(step, Proto().text(5, summary));
}

}  // namespace kindling::detail
