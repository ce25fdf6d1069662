"use strict";

// A figure carries its own styles, so its markup alone is a whole SVG file.
function save(button) {
  const markup = new XMLSerializer().serializeToString(button.closest("figure").querySelector("svg"));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([markup], { type: "image/svg+xml" }));
  link.download = button.dataset.name.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 100) + ".svg";
  link.click();
  setTimeout(URL.revokeObjectURL, 60000, link.href);
}

document.addEventListener("click", function (event) {
  if (event.target.matches("figure button")) save(event.target);
});
