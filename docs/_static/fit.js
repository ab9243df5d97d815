// A formula that is cut off looks complete without its constraints, so what is too wide for the page is made smaller.
// Smaller type than this could not be read, so the rest scrolls.
const SMALLEST_PIXELS = 9;

function fit(box) {
  box.style.fontSize = "";
  // Printed text wraps, unless runs of spaces show that it has columns.
  if (box.matches("pre") && !/[^\s.] {2,}[^\s#]/.test(box.textContent)) box.style.whiteSpace = "pre-wrap";
  let size = parseFloat(getComputedStyle(box).fontSize);
  while (box.scrollWidth > box.clientWidth + 1 && size > SMALLEST_PIXELS) {
    size = Math.max(SMALLEST_PIXELS, size * 0.96);
    box.style.fontSize = `${size}px`;
  }
}

function fitAll() {
  document.querySelectorAll("div.math, .table-wrapper, .output.text_html, .highlight pre").forEach(fit);
}

addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  fitAll();
});
addEventListener("resize", fitAll);
addEventListener("toggle", fitAll, { capture: true });
