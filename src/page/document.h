#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

// A report as blocks of plain text. The text is escaped only when it is written as HTML or as Markdown.
namespace circuitsweep::page {

enum class Tone { Plain, Strong, Good, Bad, Doubtful };

// A cell of a table.
struct Entry {
  std::string text;
  std::string note;  // in small print beneath the text
  Tone tone = Tone::Plain;
};

struct Heading {
  int level = 2;
  std::string text;
};
struct Paragraph {
  std::string text;
};
struct Notes {
  std::vector<std::string> items;
  bool warning = false;
};
struct Table {
  std::vector<Entry> header;
  std::vector<std::vector<Entry>> rows;
};
struct Figure {
  std::string name;  // of the file that it is saved as
  std::string svg;   // markup, from Svg
  std::string caption;
};
struct Figures {
  std::vector<Figure> items;
};
// The blocks up to the next FoldEnd are shown on request. Folds do not nest.
struct Fold {
  std::string title;
  bool open = false;
};
struct FoldEnd {};

using Block = std::variant<Heading, Paragraph, Notes, Table, Figures, Fold, FoldEnd>;
using Document = std::vector<Block>;  // the first block is the title's Heading

void append(Document& document, auto... blocks) { (document.emplace_back(std::move(blocks)), ...); }

// If `shown` is less than `total`, adds a paragraph which says so and names the file that has the rest.
void note_omitted(Document& document, std::size_t shown, std::size_t total, std::string_view things,
                  std::string_view file);

std::string to_html(const Document& document);
std::string to_markdown(const Document& document);  // without figures

}  // namespace circuitsweep::page
