#include "ui/report/markup.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "ui/report/glossary.h"

namespace meshwright::report {

std::string escaped(std::string_view text) {
  // The round trip replaces whatever is not UTF-8.
  using Json = nlohmann::json;
  const std::string valid =
      Json::parse(Json(text).dump(-1, ' ', false, Json::error_handler_t::replace));
  std::string markup;
  for (const char c : valid) {
    if (std::string_view("&<>\"'").find(c) != std::string_view::npos) {
      markup += fmt::format("&#{:d};", c);
    } else if (c >= 0 && c < ' ' && c != '\n' && c != '\t' && c != '\r') {
      markup += "\uFFFD";
    } else {
      markup += c;
    }
  }
  return markup;
}

std::string term_markup(std::string_view term) {
  const std::string_view meaning = meaning_of(term);
  if (meaning.empty()) return escaped(term);
  return fmt::format(R"(<abbr title="{}">{}</abbr>)", escaped(meaning), escaped(term));
}

std::string legend_markup(std::span<const Slice> slices) {
  std::string markup;
  for (const Slice& slice : slices) {
    markup += fmt::format(R"(<span><i style="background:#{:06x}"></i>{}</span>)", slice.color,
                          term_markup(slice.name));
  }
  return fmt::format(R"(<p class="legend">{}</p>)", markup);
}

std::string tab_markup(std::string_view set, int64_t index, std::string_view label, bool chosen) {
  return fmt::format(
      R"(<input type="radio" name="{0}" id="{0}{1}"{2}><label for="{0}{1}">{3}</label>)", set,
      index, chosen ? " checked" : "", term_markup(label));
}

std::string_view style_sheet() {
  return R"css(
:root { color-scheme: light dark; --ground: #f3f4f6; --panel: #fff; --node: #e4e7ec;
  --line: #cfd4dc; --text: #1b1f27; --faint: #5b6472; --accent: #0b66b2; --alarm: #b84a00 }
@media (prefers-color-scheme: dark) { :root { --ground: #12151a; --panel: #1b1f26; --node: #2b313b;
  --line: #39414d; --text: #e4e7ec; --faint: #98a1af; --accent: #6cb2f0; --alarm: #ff8f4d } }
body { max-width: 76rem; margin: 2rem auto; padding: 0 1rem; background: var(--ground);
  color: var(--text); font: 15px/1.45 system-ui, sans-serif }
h1 { margin: 0; font-size: 1.5rem } h2 { margin: 0 0 .6rem; font-size: 1.1rem }
p { margin: .4rem 0; overflow-wrap: anywhere } pre { margin: 0; overflow-x: auto }
section { margin: 1rem 0; padding: 1rem 1.2rem; border-radius: 8px; background: var(--panel) }
.faint, th { color: var(--faint); font-weight: 400 } .alarm { color: var(--alarm) }
.figures { display: flex; flex-wrap: wrap; gap: .5rem 3rem }
.figures b { display: block; font-size: 1.6rem }
.halves { display: grid; grid-template-columns: repeat(auto-fit, minmax(20rem, 1fr)); gap: 1rem 3rem;
  align-items: start }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: .15rem .4rem; border-bottom: 1px solid var(--node); text-align: right;
  white-space: nowrap }
td:first-child, th:first-child { text-align: left }
abbr { text-decoration: none; cursor: help } label abbr { cursor: inherit }
.limit { position: absolute; top: -2px; bottom: -2px; border-left: 2px solid var(--alarm) }
.bar { position: relative; display: flex; height: 1.3rem; min-width: 8rem; background: var(--node) }
.wide { width: 100% } .legend span { margin-right: 1rem; white-space: nowrap }
.legend { display: flex; flex-wrap: wrap; align-items: center }
i { display: inline-block; width: .8rem; height: .8rem; margin-right: .35rem; border-radius: 2px }
.scale i { width: .7rem; margin: 0; border-radius: 0 } .scale i:only-child { width: 1.4rem }
.tabs { display: flex; flex-wrap: wrap; gap: .35rem; position: relative }
.tabs input { position: absolute; opacity: 0 }
.tabs label { padding: .15rem .7rem; border-radius: 5px; background: var(--node); cursor: pointer }
.tabs :checked + label { background: var(--accent); color: var(--panel) }
.tabs :focus-visible + label { outline: 2px solid var(--text) }
.choice { display: none; order: 1; width: 100% } :checked + label + .choice { display: block }
.floor { display: block; width: 100%; max-height: 80vh }
.gpus { shape-rendering: crispEdges }
.node { fill: var(--node) } .bay { fill: none; stroke: var(--faint); vector-effect: non-scaling-stroke }
svg text { pointer-events: none } .place { fill: var(--faint) } .hit { fill: transparent }
.hit:hover { stroke: var(--text); stroke-width: 2; vector-effect: non-scaling-stroke }
.lanes { order: 1; width: 100%; overflow-x: auto }
.lanes > div { display: flex; align-items: center; margin: 2px 0; width: calc(var(--zoom, 1) * 100%) }
.lanes > div > span { position: sticky; left: 0; z-index: 1; flex: 0 0 9rem; align-self: stretch;
  background: var(--panel); color: var(--faint); font-size: .8rem }
.lanes svg { flex: 1; min-width: 0; height: 1.4rem; background: var(--ground) }
.lanes .tall svg { height: 9rem } .lanes .apart { margin-top: .9rem }
.ticks { display: flex; flex: 1; color: var(--faint); font-size: .8rem }
.ticks span { box-sizing: border-box; padding-left: .25rem; border-left: 1px solid var(--line) }
#zoom1:checked ~ .lanes { --zoom: 4 } #zoom2:checked ~ .lanes { --zoom: 12 }
.tree details, .tree .leaf { margin-left: 1.1rem } .tree > * { margin-left: 0 !important }
.tree summary, .tree .leaf { display: flex; align-items: center; gap: .6rem; padding: .1rem 0;
  border-bottom: 1px solid var(--node); font-variant-numeric: tabular-nums }
.tree summary { cursor: pointer } .tree summary::before, .tree .leaf::before { content: ""; flex: 0 0 .6rem }
.tree summary::before { content: "▸" } .tree [open] > summary::before { content: "▾" }
.tree .name { flex: 1; overflow-wrap: anywhere } .tree .bar { flex: 0 0 5rem; min-width: 0; height: .7rem }
.tree .figure { flex: 0 0 4.6rem; text-align: right } .tree .faint { flex-basis: 3.2rem }
.curve { width: 100%; max-width: 36rem } .curve text { fill: var(--faint); font-size: 12px }
.curve circle { fill: var(--accent) } .curve .grid { stroke: var(--node) }
.curve polyline { fill: none; stroke: var(--accent); stroke-width: 2 }
.wraps :is(td, th):last-child { padding-left: 2rem; text-align: left; white-space: normal }
)css";
}

}  // namespace meshwright::report
