// Presses every button of a report, and puts in the title how many gave an SVG file that parses and has marks.
let content = "";
let saved = 0;
window.Blob = class extends Blob {
  constructor(parts, options) {
    super(parts, options);
    content = parts.join("");
  }
};
HTMLAnchorElement.prototype.click = function () {
  const file = new DOMParser().parseFromString(content, "image/svg+xml");
  const whole = file.documentElement instanceof SVGSVGElement && !file.querySelector("parsererror");
  if (whole && file.querySelector("text") && /^[\p{L}\p{N}-]+\.svg$/u.test(this.download)) ++saved;
};
for (const button of document.querySelectorAll("button")) button.click();
document.title = `${saved} saved, ${document.scripts.length} scripts`;
