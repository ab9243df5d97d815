// A formula that is cut off looks complete without its constraints, so what is too wide for the page is made smaller.
// Where that would take smaller type than this, text wraps, and a formula or a table scrolls.
const SMALLEST_PIXELS = 7;

function fitFormulaOrTable(box) {
  box.style.fontSize = "";
  let size = parseFloat(getComputedStyle(box).fontSize);
  while (box.scrollWidth > box.clientWidth + 1 && size > SMALLEST_PIXELS) {
    size = Math.max(SMALLEST_PIXELS, size * 0.96);
    box.style.fontSize = `${size}px`;
  }
}

// Lines of text may wrap, but for those in which a run of spaces shows columns.
function fitText(box) {
  const rows = box.textContent.split("\n").filter((line) => /[^\s.] {2,}[^\s#]/.test(line));
  if (!rows.length) return;
  box.style.fontSize = "";
  const style = getComputedStyle(box);
  const pen = document.createElement("canvas").getContext("2d");
  pen.font = `${style.fontSize} ${style.fontFamily}`;
  const needed = Math.max(...rows.map((row) => pen.measureText(row).width));
  const room = 0.98 * (box.clientWidth - parseFloat(style.paddingLeft) - parseFloat(style.paddingRight));
  const size = (parseFloat(style.fontSize) * room) / needed;
  if (needed > room && size >= SMALLEST_PIXELS) box.style.fontSize = `${size}px`;
}

function fitAll() {
  document.querySelectorAll("div.math, .table-wrapper, .output.text_html").forEach(fitFormulaOrTable);
  document.querySelectorAll(".highlight pre").forEach(fitText);
}

addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  await document.fonts.ready;
  fitAll();
});
addEventListener("resize", fitAll);
addEventListener("toggle", fitAll, { capture: true });
