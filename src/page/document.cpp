#include "page/document.h"

#include <array>
#include <format>

#include "base/named.h"
#include "page/escape.h"
#include "page/numbers.h"

namespace circuitsweep::page {
namespace {

constexpr auto kStyle = std::to_array<char>({
#embed "report.css"
});
constexpr auto kScript = std::to_array<char>({
#embed "report.js"
});

constexpr auto kToneClasses = std::to_array<Named<Tone>>(
    {{"strong", Tone::Strong}, {"good", Tone::Good}, {"bad", Tone::Bad}, {"doubtful", Tone::Doubtful}});

struct HtmlWriter {
  std::string body;
  std::string contents;
  int sections = 0;

  void add(const char* tag, const std::string& text) {
    body += std::format("<{0}>{1}</{0}>\n", tag, escape_markup(text));
  }

  void add_row(const char* tag, const std::vector<Entry>& entries) {
    body += "<tr>";
    for (const Entry& entry : entries) {
      std::string text = escape_markup(entry.text);
      if (entry.tone != Tone::Plain)
        text = std::format(R"(<b class="{}">{}</b>)", name_in(kToneClasses, entry.tone), text);
      if (!entry.note.empty()) text += "<small>" + escape_markup(entry.note) + "</small>";
      body += std::format("<{0}>{1}</{0}>", tag, text);
    }
    body += "</tr>\n";
  }

  void operator()(const Heading& heading) {
    const std::string text = escape_markup(heading.text);
    if (heading.level == 2) {
      body += std::format("<h2 id=\"s{}\">{}</h2>\n", ++sections, text);
      contents += std::format(R"(<a href="#s{}">{}</a>)", sections, text);
    } else {
      body += std::format("<h{0}>{1}</h{0}>\n", heading.level, text);
    }
  }
  void operator()(const Paragraph& paragraph) { add("p", paragraph.text); }
  void operator()(const Notes& notes) {
    if (notes.items.empty()) return;
    body += notes.warning ? R"(<ul class="warning">)" : "<ul>";
    for (const std::string& item : notes.items) add("li", item);
    body += "</ul>\n";
  }
  void operator()(const Table& table) {
    body += R"(<div class="table"><table><thead>)";
    add_row("th", table.header);
    body += "</thead><tbody>\n";
    for (const std::vector<Entry>& row : table.rows) add_row("td", row);
    body += "</tbody></table></div>\n";
  }
  void operator()(const Figures& figures) {
    body += R"(<div class="figures">)";
    for (const Figure& figure : figures.items) {
      body += std::format(
          R"(<figure>{}<figcaption>{} <button data-name="{}">Save SVG</button></figcaption></figure>)",
          figure.svg, escape_markup(figure.caption), escape_markup(figure.name));
    }
    body += "</div>\n";
  }
  void operator()(const Fold& fold) {
    body += fold.open ? R"(<details open="">)" : "<details>";
    add("summary", fold.title);
  }
  void operator()(const FoldEnd&) { body += "</details>\n"; }
};

struct MarkdownWriter {
  std::string text;

  void add_row(const std::vector<Entry>& entries) {
    for (const Entry& entry : entries) {
      const char* mark = entry.tone == Tone::Plain || entry.text.empty() ? "" : "**";
      text += std::format("| {0}{1}{0} ", mark, escape_markdown(entry.text));
      const std::string note = escape_markdown(entry.note);
      if (!note.empty()) text += note.contains('(') ? "· " + note + ' ' : "(" + note + ") ";
    }
    text += "|\n";
  }

  void operator()(const Heading& heading) {
    text += std::string(heading.level, '#') + ' ' + escape_markdown(heading.text) + "\n\n";
  }
  void operator()(const Paragraph& paragraph) { text += escape_markdown(paragraph.text) + "\n\n"; }
  void operator()(const Notes& notes) {
    for (const std::string& item : notes.items)
      text += (notes.warning ? "- **Caution.** " : "- ") + escape_markdown(item) + '\n';
    if (!notes.items.empty()) text += '\n';
  }
  void operator()(const Table& table) {
    add_row(table.header);
    for (std::size_t column = 0; column < table.header.size(); ++column) text += "|---";
    text += "|\n";
    for (const std::vector<Entry>& row : table.rows) add_row(row);
    text += '\n';
  }
  void operator()(const Fold& fold) { (*this)(Heading{4, fold.title}); }
  void operator()(const Figures&) const {}
  void operator()(const FoldEnd&) const {}
};

}  // namespace

void note_omitted(Document& document, std::size_t shown, std::size_t total, std::string_view things,
                  std::string_view file) {
  if (shown >= total) return;
  append(document, Paragraph{std::format("This shows {} of the {} {}; {} has the rest.", count_text(shown),
                                         count_text(total), things, file)});
}

std::string to_html(const Document& document) {
  HtmlWriter writer;
  for (const Block& block : document) std::visit(writer, block);
  return std::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'"/>
<title>{}</title>
<style>{}</style></head>
<body><nav>{}</nav><main>
{}</main>
<script>{}</script></body></html>
)",
                     escape_markup(std::get<Heading>(document.front()).text), std::string_view(kStyle),
                     writer.contents, writer.body, std::string_view(kScript));
}

std::string to_markdown(const Document& document) {
  MarkdownWriter writer;
  for (const Block& block : document) std::visit(writer, block);
  writer.text.pop_back();
  return writer.text;
}

}  // namespace circuitsweep::page
