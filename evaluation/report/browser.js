// The report's tree browser. page.py builds the data that it reads.

const PAGE_SIZE = 10;
const ZOOM_FACTOR = 1.4;
const LEARNED_COLOUR = "#4a8ad1";
const GOLD_COLOUR = "#e0b020";
const RIGHT_TO_LEFT_LETTER = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;
const treeContainer = document.getElementById("trees");
const searchInput = document.getElementById("search");
const dependenciesInput = document.getElementById("dependencies");
const pageStatus = document.getElementById("page-status");

/** Create an element. String children become text nodes, so no word is parsed as markup. */
function createElement(tagName, className, ...children) {
  const element = document.createElement(tagName);
  element.className = className;
  element.append(...children);
  return element;
}

function createButton(className, text, title, onclick) {
  return Object.assign(createElement("button", className, text), { title, onclick });
}

/** Return the direction in which most letters of `words` are written. */
function getDirection(words) {
  const letters = words.join("").match(/\p{L}/gu) ?? [];
  return 2 * letters.filter((letter) => RIGHT_TO_LEFT_LETTER.test(letter)).length > letters.length ? "rtl" : "ltr";
}

/** Return whether two spans overlap although neither contains the other. */
function isCrossing(first, second) {
  const [left, right] = first.start < second.start ? [first, second] : [second, first];
  return left.start < right.start && right.start < left.end && left.end < right.end;
}

/** Return a function that says whether a span is "matched" in the gold tree or "crossing" a gold span. */
function createSpanMarker({ spans, scoredPositions }) {
  // Spans are compared by their positions among the scored words, which exclude punctuation.
  const countWordsBefore = (boundary) => scoredPositions.filter((position) => position < boundary).length;
  const projectSpan = (start, end) => ({ start: countWordsBefore(start), end: countWordsBefore(end) });
  const goldSpans = spans.map(([start, end]) => projectSpan(start, end));
  return (node) => {
    const predicted = projectSpan(node.start, node.end);
    if (predicted.end - predicted.start < 2) return undefined;
    if (goldSpans.some(({ start, end }) => start === predicted.start && end === predicted.end)) return "matched";
    return goldSpans.some((goldSpan) => isCrossing(goldSpan, predicted)) ? "crossing" : undefined;
  };
}

/** Save `svg` at its natural size, without the search's highlights. */
function downloadFigure(svg, fileName) {
  const copy = svg.cloneNode(true);
  copy.removeAttribute("style");
  for (const hit of copy.querySelectorAll(".hit")) hit.remove();
  // XML cannot hold control characters.
  const text = new XMLSerializer().serializeToString(copy).replace(/[\0-\x08\v\f\x0e-\x1f\ufffe\uffff]/g, "\ufffd");
  const href = URL.createObjectURL(new Blob([text], { type: "image/svg+xml" }));
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
}

/** Return a captioned figure that fits the page's width until it is zoomed. */
function createFigure(kind, caption, number, analysis, view) {
  const showsArcs = dependenciesInput.checked && analysis.heads;
  const svg = showsArcs ? drawDependencies(analysis, view) : drawTree(analysis, view);
  const viewport = Object.assign(createElement("div", "viewport", svg), { dir: view.direction });

  function zoomFigure(factor) {
    svg.style.cssText = `max-width: none; width: ${svg.getBoundingClientRect().width * factor}px`;
    svg.querySelector(".hit")?.scrollIntoView({ block: "nearest", inline: "center" });
  }

  const fileName = `sentence-${number}-${kind}${showsArcs ? "-dependencies" : ""}.svg`;
  const toolbar = createElement(
    "figcaption",
    "",
    createElement("b", "caption", `${caption} ${showsArcs ? "dependencies" : "tree"}`),
    createButton("zoom-out", "−", "Zoom out", () => zoomFigure(1 / ZOOM_FACTOR)),
    createButton("zoom-in", "+", "Zoom in", () => zoomFigure(ZOOM_FACTOR)),
    createButton("fit", "Fit", "Fit the page's width", () => svg.removeAttribute("style")),
    createButton("download", "Download", "Save as SVG", () => downloadFigure(svg, fileName)),
  );
  return createElement("figure", kind, toolbar, viewport);
}

/** List the typical words of each unnamed category in `sentence`. */
function createLegend({ tags, spans }, typicalWords) {
  const categories = [...new Set([...spans.map(([, , label]) => label), ...tags])];
  const items = categories
    .filter((category) => typicalWords.has(category))
    .sort((first, second) => first.localeCompare(second, "en", { numeric: true }))
    .map((category) => {
      const examples = typicalWords.get(category).flatMap((text) => [" | ", createElement("bdi", "", text)]);
      return createElement("span", "item", createElement("b", "", category), " ", ...examples.slice(1));
    });
  return createElement("p", "legend", ...items);
}

function createArticle({ sentence, hitPositions }, { typicalWords, caption }) {
  const { words, heads, gold, number } = sentence;
  const view = { direction: getDirection(words), hitPositions };
  const markedWords = words.flatMap((word, position) => [hitPositions.has(position) ? createElement("mark", "", word) : word, " "]);
  const text = Object.assign(createElement("p", "sentence", ...markedWords), { dir: view.direction });
  const learnedView = {
    ...view,
    colour: LEARNED_COLOUR,
    markSpan: gold && createSpanMarker(gold),
    isWrongHead: (position) => gold?.heads && gold.scoredPositions.includes(position) && gold.heads[position] !== heads[position],
    describeCategory: (category) => typicalWords.has(category) && `like: ${typicalWords.get(category).join(" | ")}`,
  };
  const article = createElement("article", "", createElement("small", "number", `sentence ${number}`), text);
  if (!words.length) return article;
  article.append(createFigure("learned", caption, number, sentence, learnedView), createLegend(sentence, typicalWords));
  if (gold) article.append(createFigure("gold", "Gold", number, gold, { ...view, colour: GOLD_COLOUR }));
  return article;
}

/** Decode the data from base64, gzip and JSON, and number the sentences from 1. */
async function loadData() {
  const bytes = Uint8Array.from(atob(treeContainer.dataset.trees), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const data = await new Response(stream).json();
  data.sentences.forEach((sentence, index) => (sentence.number = index + 1));
  return { ...data, typicalWords: new Map(data.typicalWords) };
}

async function main() {
  const data = await loadData();
  let results = searchSentences(data.sentences, "");
  let pageStart = 0;

  function renderPage() {
    const page = results.slice(pageStart, pageStart + PAGE_SIZE);
    treeContainer.replaceChildren(...page.map((result) => createArticle(result, data)));
    pageStatus.textContent = page.length
      ? `${pageStart + 1} to ${pageStart + page.length} of ${results.length}`
      : "No sentence matches";
  }

  /** Render the page of results from `start`, and scroll to its first hit. */
  function showResults(start) {
    pageStart = start;
    renderPage();
    treeContainer.scrollTo(0, 0);
    treeContainer.querySelector(".hit")?.scrollIntoView({ block: "nearest", inline: "center" });
  }

  function changePage(pageOffset) {
    const start = pageStart + pageOffset * PAGE_SIZE;
    if (start >= 0 && start < results.length) showResults(start);
  }

  searchInput.oninput = () => {
    results = searchSentences(data.sentences, searchInput.value);
    showResults(0);
  };
  for (const link of document.querySelectorAll("[data-query]")) {
    link.onclick = () => {
      searchInput.value = link.dataset.query;
      searchInput.oninput();
    };
  }
  dependenciesInput.parentElement.hidden = !data.sentences.some((sentence) => sentence.heads || sentence.gold?.heads);
  dependenciesInput.onchange = renderPage;
  document.getElementById("previous").onclick = () => changePage(-1);
  document.getElementById("next").onclick = () => changePage(1);
  renderPage();
}

main();
