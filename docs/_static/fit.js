// A formula that is cut off looks complete without its constraints, so what is too wide for the page is made smaller.
// Where that would take smaller type than this, text wraps, and a formula or a table scrolls.
const SMALLEST_PIXELS = 7;

function overflows(box) {
  return box.scrollWidth > box.clientWidth + 1;
}

function shrink(box, smallest) {
  let size = parseFloat(getComputedStyle(box).fontSize);
  while (overflows(box) && size > smallest) {
    size = Math.max(smallest, size * 0.96);
    box.style.fontSize = `${size}px`;
  }
}

function fit(box) {
  box.style.fontSize = box.style.whiteSpace = "";
  const isText = box.matches("pre");
  const hasColumns = /[^\s.] {2,}[^\s#]/.test(box.textContent);
  if (!isText || hasColumns) shrink(box, SMALLEST_PIXELS);
  if (isText && overflows(box)) {
    box.style.fontSize = "";
    box.style.whiteSpace = "pre-wrap";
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
