#include <array>
#include <format>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "tasks/built_in.h"
#include "tasks/templates.h"

namespace circuitsweep {
namespace {

// A country is left out if it has several capitals, if its capital is disputed or being moved, if English
// spells the capital in several ways, or if the capital's name holds the country's and so could be copied.
constexpr std::string_view kCapitals =
    "Afghanistan=Kabul;Albania=Tirana;Algeria=Algiers;Angola=Luanda;Argentina=Buenos Aires;Armenia=Yerevan;"
    "Australia=Canberra;Austria=Vienna;Azerbaijan=Baku;the Bahamas=Nassau;Bahrain=Manama;Bangladesh=Dhaka;"
    "Barbados=Bridgetown;Belarus=Minsk;Belgium=Brussels;Belize=Belmopan;Bhutan=Thimphu;"
    "Bosnia and Herzegovina=Sarajevo;Botswana=Gaborone;Brunei=Bandar Seri Begawan;Bulgaria=Sofia;"
    "Burkina Faso=Ouagadougou;Cambodia=Phnom Penh;Canada=Ottawa;Cape Verde=Praia;"
    "the Central African Republic=Bangui;China=Beijing;Croatia=Zagreb;Cuba=Havana;"
    "the Czech Republic=Prague;Denmark=Copenhagen;Dominica=Roseau;the Dominican Republic=Santo Domingo;"
    "East Timor=Dili;Ecuador=Quito;Eritrea=Asmara;Estonia=Tallinn;Ethiopia=Addis Ababa;Fiji=Suva;"
    "Finland=Helsinki;France=Paris;Gabon=Libreville;the Gambia=Banjul;Germany=Berlin;Ghana=Accra;"
    "Greece=Athens;Guinea=Conakry;Guyana=Georgetown;Haiti=Port-au-Prince;Hungary=Budapest;"
    "Iceland=Reykjavik;India=New Delhi;Iran=Tehran;Iraq=Baghdad;Ireland=Dublin;Italy=Rome;Jamaica=Kingston;"
    "Japan=Tokyo;Jordan=Amman;Kenya=Nairobi;Kyrgyzstan=Bishkek;Laos=Vientiane;Latvia=Riga;Lebanon=Beirut;"
    "Lesotho=Maseru;Liberia=Monrovia;Libya=Tripoli;Liechtenstein=Vaduz;Lithuania=Vilnius;"
    "Madagascar=Antananarivo;Malawi=Lilongwe;Mali=Bamako;Malta=Valletta;Mauritania=Nouakchott;"
    "Mauritius=Port Louis;Morocco=Rabat;Mozambique=Maputo;Namibia=Windhoek;Nepal=Kathmandu;"
    "New Zealand=Wellington;Nicaragua=Managua;Niger=Niamey;Nigeria=Abuja;North Korea=Pyongyang;"
    "North Macedonia=Skopje;Norway=Oslo;Oman=Muscat;Pakistan=Islamabad;Papua New Guinea=Port Moresby;"
    "Peru=Lima;the Philippines=Manila;Poland=Warsaw;Portugal=Lisbon;Qatar=Doha;Romania=Bucharest;"
    "Russia=Moscow;Rwanda=Kigali;Saint Lucia=Castries;Samoa=Apia;Saudi Arabia=Riyadh;Senegal=Dakar;"
    "Serbia=Belgrade;Sierra Leone=Freetown;Slovakia=Bratislava;Slovenia=Ljubljana;"
    "the Solomon Islands=Honiara;Somalia=Mogadishu;South Korea=Seoul;Spain=Madrid;"
    "Suriname=Paramaribo;Sweden=Stockholm;Syria=Damascus;Tajikistan=Dushanbe;Thailand=Bangkok;"
    "Trinidad and Tobago=Port of Spain;Turkey=Ankara;Turkmenistan=Ashgabat;Uganda=Kampala;"
    "the United Arab Emirates=Abu Dhabi;the United Kingdom=London;Uruguay=Montevideo;Uzbekistan=Tashkent;"
    "Vanuatu=Port Vila;Venezuela=Caracas;Vietnam=Hanoi;Zambia=Lusaka;Zimbabwe=Harare";

// Each has several tokens after the country, so that a map can show the fact move to the last one. None is
// long, because the cost of a map grows with the square of a prompt's length.
constexpr std::array<std::string_view, 6> kCapitalFrames{
    "The capital of {country} is the city of",      "We flew to {country} and its capital,",
    "Officials from {country} met in its capital,", "They toured {country} and its capital,",
    "News from {country} and its capital,",         "He left {country} from its capital,"};

std::vector<Word> countries() {
  std::vector<Word> words;
  for (const auto entry : std::views::split(kCapitals, ';')) {
    const std::string text(std::from_range, entry);
    const std::size_t name = text.starts_with("the ") ? text.find(' ') + 1 : 0;
    const std::size_t sign = text.find('=');
    words.push_back({{"", text.substr(name, sign - name)},
                     {"article", text.substr(0, name)},
                     {"capital", text.substr(sign + 1)}});
  }
  return words;
}

std::string capital_prompt(std::string_view frame, std::string_view country) {
  return replace_all(
      frame, "{country}",
      std::format("{{{0}.article}}{{{0}@subject:all@subject-first@subject-last:last}}{{@subject+1}}",
                  country));
}

}  // namespace

Generator capitals_task() {
  std::vector<Template> templates;
  templates.reserve(kCapitalFrames.size());
  for (const std::string_view frame : kCapitalFrames) {
    templates.push_back({.clean = capital_prompt(frame, "country1"),
                         .corrupted = capital_prompt(frame, "country2"),
                         .correct = {" {country1.capital}"},
                         .incorrect = {" {country2.capital}"}});
  }
  return template_generator(templates, {{"country", countries()}});
}

}  // namespace circuitsweep
