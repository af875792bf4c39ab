#include <kindling/handlers/detail/report_markup.hpp>

#include <array>
#include <charconv>
#include <cmath>

#include <c10/util/StringUtil.h>

#include <kindling/engine/base/detail/names.hpp>

namespace kindling::detail {

std::string html_escape(std::string_view text) {
  constexpr std::string_view special = "&<>\"'";
  constexpr std::array entities{"&amp;", "&lt;", "&gt;", "&quot;", "&#39;"};
  std::string result;
  for (const char& letter : text) {
    const size_t index = special.find(letter);
    result += index == std::string_view::npos ? std::string_view(&letter, 1) : entities.at(index);
  }
  return result;
}

std::string html_element(std::string_view tag, std::string_view markup, std::string_view attributes) {
  std::string result = "<";
  result.append(tag).append(attributes.empty() ? "" : " ").append(attributes).append(">");
  return result.append(markup).append("</").append(tag).append(">");
}

std::string html_card(std::string_view title, std::string_view note, std::string_view markup) {
  std::string content = html_element("h3", html_escape(title));
  if (!note.empty()) content += html_element("p", html_escape(note), "class=\"note\"");
  return html_element("div", content.append(markup), "class=\"card\"");
}

std::string readable_number(double number, int digits) {
  if (std::isnan(number)) return "NaN";
  if (std::isinf(number)) return number > 0 ? "∞" : "-∞";
  if (number == 0) return "0";
  const double size = std::abs(number);
  if (size >= 1000 && size < 1e9 && (size == std::round(size) || size >= std::pow(10, digits - 1))) {
    return std::string(number < 0 ? "-" : "").append(with_commas(std::llround(size)));
  }
  std::array<char, 40> buffer{};
  const auto written =
      std::to_chars(buffer.data(), buffer.data() + buffer.size(), number, std::chars_format::general, digits);
  std::string text(buffer.data(), written.ptr);
  if (const size_t mark = text.find('e'); mark != std::string::npos) {
    return text.substr(0, mark + 1) + std::to_string(std::stoi(text.substr(mark + 1)));
  }
  return text;
}

std::string card_section(const char* heading, const std::string& note, const std::string& cards, const char* layout) {
  if (cards.empty()) return {};
  return c10::str("\n<h2>", heading, "</h2>", note.empty() ? "" : html_element("p", note, "class=\"note\""),
                  "<div class=\"", layout, "\">", cards, "</div>");
}

namespace {

std::string_view report_style() {
  return R"(
:root{color-scheme:light dark;--page:#f7f6f3;--card:#fff;--ink:#1f2328;--soft:#626a73;--line:#e5e3de;
--s0:#2567c9;--s1:#cf5a0c;--s2:#8250df;--good:#17753a;--warn:#8f6100;--bad:#c4262e;--heat:37,103,201}
@media(prefers-color-scheme:dark){:root{--page:#14161a;--card:#1d2026;--ink:#e7e9ec;--soft:#9ba3ad;--line:#31363e;
--s0:#6aa7ff;--s1:#ffa057;--s2:#c09bff;--good:#5ccb7f;--warn:#e3b341;--bad:#ff8580;--heat:60,130,240}}
*{box-sizing:border-box}
body{margin:0 auto;max-width:1180px;padding:28px 16px 56px;background:var(--page);color:var(--ink);
font:15px/1.5 system-ui,sans-serif}
header{display:flex;flex-wrap:wrap;align-items:center;gap:6px 14px;margin-bottom:18px}
h1{margin:0;font-size:26px}h2{margin:30px 0 10px;font-size:18px}h3{margin:0 0 6px;font-size:15px}
h1,h2,h3,p,.facts th,.facts td,.legend{overflow-wrap:anywhere}
.status{padding:1px 12px;border:1.5px solid;border-radius:20px;font-weight:600;color:var(--soft)}
.good{color:var(--good)}.warn{color:var(--warn)}.bad{color:var(--bad)}
.cards{display:grid;gap:14px;grid-template-columns:repeat(auto-fill,minmax(min(100%,330px),1fr))}
.cards.wide{grid-template-columns:repeat(auto-fit,minmax(min(100%,420px),1fr))}
.card,pre{min-width:0;margin:0;padding:14px 16px;background:var(--card);border:1px solid var(--line);border-radius:10px}
pre{font:13px/1.5 ui-monospace,monospace;white-space:pre-wrap;overflow-wrap:anywhere}
pre.bad{margin-bottom:14px;border-color:var(--bad)}
.card:has(.rows){grid-column:1/-1}
.note{margin:4px 0 8px;color:var(--soft);font-size:13px}
.scroll{overflow:auto}.long{max-height:480px}
table{border-collapse:collapse;width:100%;font-size:14px;font-variant-numeric:tabular-nums}
th,td{padding:4px 10px;text-align:right;white-space:nowrap}th{color:var(--soft);font-weight:500}
tr+tr{border-top:1px solid var(--line)}thead th{position:sticky;top:0;background:var(--card)}
.facts th,.facts td{padding:4px 0;white-space:normal}.facts th{min-width:7em;padding-right:14px;text-align:left}
tr.best{background:rgba(60,180,100,.16);font-weight:600}
.heat{width:auto;font-size:12px}.heat tr{border:0}.heat th{padding:3px 6px}
.heat td{min-width:34px;padding:5px 4px;text-align:center;border:1px solid var(--card)}
.upright thead th{writing-mode:vertical-rl;vertical-align:middle}
.bar{width:55%}.bar div{height:10px;border-radius:3px;background:var(--s0)}
.legend{display:flex;flex-wrap:wrap;gap:0 14px;font-size:13px}
.s0{color:var(--s0)}.s1{color:var(--s1)}.s2{color:var(--s2)}.s3{color:var(--good)}
.s4{color:var(--bad)}.s5{color:#1a9ba8}.s6{color:#d454a8}.s7{color:var(--soft)}
svg{display:block;width:100%;height:auto;overflow:visible}svg text{fill:var(--soft);font-size:11px}
svg line{stroke:var(--line)}svg line.best{stroke:var(--good);stroke-dasharray:4 3}
svg path{fill:none;stroke:currentColor;stroke-width:1.8;stroke-linejoin:round}
svg circle{fill:currentColor;stroke:transparent;stroke-width:8}
svg .cloud circle{opacity:.35}
svg circle.quiet{fill:transparent}svg circle:hover{fill:currentColor;stroke:currentColor;stroke-width:3}
)";
}

}  // namespace

std::string html_page(std::string_view title, std::string_view body) {
  return c10::str(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
)",
                  html_element("title", html_escape(title)), html_element("style", report_style()), "</head>\n",
                  html_element("body", body), "</html>\n");
}

}  // namespace kindling::detail
