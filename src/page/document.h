#pragma once

#include <cstddef>
#include <string>
#include <variant>
#include <vector>

// A report as plain text in blocks, which is written as HTML and as Markdown. Only they escape it.
namespace circuitsweep::page {

enum class Tone { Plain, Strong, Good, Bad, Doubtful };

struct Entry {
  std::string text;
  std::string note;  // in small print beneath it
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

// Says that only `shown` of `total` things are in the report, unless all are.
void note_omitted(Document& document, std::size_t shown, std::size_t total, const std::string& things,
                  const std::string& file);

std::string to_html(const Document& document);
std::string to_markdown(const Document& document);  // without figures

}  // namespace circuitsweep::page
