// Draws a sentence's tree or dependencies as SVG. All styles are attributes, so a download looks the same.

const FONT_FAMILY = "system-ui, sans-serif";
const WORD_SIZE = 16;
const LABEL_SIZE = 12;
const COLUMN_GAP = 12;
const ROW_HEIGHT = 30;
const ARC_LEVEL_HEIGHT = 19;
const TOP_BASELINE = 16;
const LINE_COLOUR = "#7b8794";
const MARK_COLOURS = { matched: "#0b5a24", crossing: "#b3141c" };
const MARK_SYMBOLS = { matched: " ✓", crossing: " ✗" };
const textMeasurer = document.createElement("canvas").getContext("2d");

function measureText(text, size) {
  textMeasurer.font = `${size}px ${FONT_FAMILY}`;
  return textMeasurer.measureText(text).width;
}

/** Create an SVG element. String children become text nodes, so no word is parsed as markup. */
function createShape(tagName, attributes, ...children) {
  const shape = document.createElementNS("http://www.w3.org/2000/svg", tagName);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.append(...children);
  return shape;
}

/** A figure with a column for each word. `view` has the sentence's direction and the search's hits. */
class Figure {
  constructor(words, columnWidths, view) {
    this.words = words;
    this.view = view;
    this.svg = createShape("svg", { "font-family": FONT_FAMILY, "font-size": LABEL_SIZE, "text-anchor": "middle", direction: "ltr" });
    this.width = COLUMN_GAP;
    this.centres = columnWidths.map((width) => {
      this.width += width + COLUMN_GAP;
      return this.width - COLUMN_GAP - width / 2;
    });
    if (view.direction === "rtl") this.centres = this.centres.map((centre) => this.width - centre);
  }

  addPath(d, attributes = {}) {
    this.svg.append(createShape("path", { d, fill: "none", stroke: LINE_COLOUR, ...attributes }));
  }

  addBox(text, size, x, y, attributes) {
    const width = measureText(text, size) + 6;
    this.svg.append(createShape("rect", { x: x - width / 2, y: y - size, width, height: size + 4, rx: 3, ...attributes }));
  }

  addWord(position, y) {
    const word = this.words[position];
    const x = this.centres[position];
    if (this.view.hitPositions.has(position)) this.addBox(word, WORD_SIZE, x, y, { class: "hit" });
    const direction = { direction: this.view.direction, "unicode-bidi": "embed" };
    this.svg.append(createShape("text", { class: "word", x, y, "font-size": WORD_SIZE, ...direction }, word));
  }

  addLabel(className, text, x, y, tooltip, ...suffixes) {
    const label = createShape("text", { class: className, x, y, fill: className === "label" ? "#1d2530" : "#55606d" });
    label.append(text, ...suffixes);
    this.svg.append(tooltip ? createShape("g", {}, createShape("title", {}, tooltip), label) : label);
  }

  finish(height) {
    const width = Math.ceil(this.width);
    this.svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
    this.svg.setAttribute("width", width);
    this.svg.setAttribute("height", height);
    return this.svg;
  }
}

/** Return the phrases and then the tags as nodes, each with its parent and depth. Parents come first. */
function listNodes({ tags, spans, support }) {
  const innermostNodes = [];
  const phrases = spans.map(([start, end, label], index) => ({ start, end, label, support: support[index] }));
  const leaves = tags.map((label, start) => ({ start, end: start + 1, label, isTag: true }));
  for (const node of [...phrases, ...leaves]) {
    node.parent = innermostNodes[node.start];
    node.depth = node.parent ? node.parent.depth + 1 : 0;
    node.childCentres = [];
    for (let position = node.start; position < node.end; position++) innermostNodes[position] = node;
  }
  return [...phrases, ...leaves];
}

function drawTree(analysis, view) {
  const nodes = listNodes(analysis);
  const columnWidths = analysis.words.map((word) => measureText(word, WORD_SIZE));
  for (const node of nodes) {
    node.mark = node.isTag ? undefined : view.markSpan?.(node);
    node.text = node.label + (MARK_SYMBOLS[node.mark] ?? "");
    // A label stays within its span if it fits both the first and the last column.
    for (const position of [node.start, node.end - 1]) {
      columnWidths[position] = Math.max(columnWidths[position], measureText(node.text, LABEL_SIZE));
    }
  }
  const figure = new Figure(analysis.words, columnWidths, view);
  for (const node of [...nodes].reverse()) {
    const centres = node.isTag ? [figure.centres[node.start]] : node.childCentres;
    node.x = (Math.min(...centres) + Math.max(...centres)) / 2;
    node.y = TOP_BASELINE + ROW_HEIGHT * node.depth;
    node.parent?.childCentres.push(node.x);
  }

  const wordBaseline = Math.max(...nodes.map((node) => node.y)) + ROW_HEIGHT;
  for (const node of nodes) {
    const { x, y, parent, mark, support } = node;
    if (parent) figure.addPath(`M${parent.x} ${parent.y + 4}L${x} ${y - LABEL_SIZE}`);
    const notes = [view.describeCategory?.(node.label), support !== undefined && `support ${Math.round(100 * support)}%`];
    const tooltip = notes.filter(Boolean).join("\n");
    if (node.isTag) {
      figure.addPath(`M${x} ${y + 4}V${wordBaseline - WORD_SIZE}`, { "stroke-dasharray": "1 3" });
      figure.addLabel("tag", node.label, x, y, tooltip);
      figure.addWord(node.start, wordBaseline);
      continue;
    }
    figure.addBox(node.text, LABEL_SIZE, x, y, { fill: view.colour, "fill-opacity": 0.6 * (support ?? 0.6) });
    const suffixes = mark ? [createShape("tspan", { class: mark, fill: MARK_COLOURS[mark] }, MARK_SYMBOLS[mark])] : [];
    figure.addLabel("label", node.label, x, y, tooltip, ...suffixes);
  }
  return figure.finish(wordBaseline + 12);
}

/** Return each word's arc, above every shorter arc that it overlaps. A root's arc is the highest. */
function listArcs({ heads, relations }) {
  const arcs = heads.map((head, dependent) => ({
    head,
    dependent,
    relation: relations?.[dependent] || (head < 0 ? "root" : ""),
    length: head < 0 ? heads.length : Math.abs(head - dependent),
  }));
  const gapLevels = heads.map(() => 0);
  for (const arc of arcs.sort((first, second) => first.length - second.length)) {
    const left = arc.head < 0 ? 0 : Math.min(arc.head, arc.dependent);
    arc.level = 1 + Math.max(0, ...gapLevels.slice(left, left + arc.length));
    if (arc.head >= 0) gapLevels.fill(arc.level, left, left + arc.length);
  }
  return arcs;
}

function drawDependencies(analysis, view) {
  const { words, tags } = analysis;
  const arcs = listArcs(analysis);
  const columnWidths = words.map((word, position) => Math.max(measureText(word, WORD_SIZE), measureText(tags[position], LABEL_SIZE)));
  for (const { head, dependent, relation, length } of arcs) {
    for (const position of length === 1 && head >= 0 ? [head, dependent] : [dependent]) {
      columnWidths[position] = Math.max(columnWidths[position], measureText(relation, LABEL_SIZE));
    }
  }
  const figure = new Figure(words, columnWidths, view);
  const bottom = TOP_BASELINE + 4 + ARC_LEVEL_HEIGHT * Math.max(...arcs.map((arc) => arc.level));
  for (const { head, dependent, relation, level } of arcs) {
    const x = figure.centres[dependent];
    const top = bottom - ARC_LEVEL_HEIGHT * level;
    const headX = head < 0 ? x : figure.centres[head] + 5 * Math.sign(x - figure.centres[head]);
    const stroke = view.isWrongHead?.(dependent) ? MARK_COLOURS.crossing : LINE_COLOUR;
    figure.addPath(`M${headX} ${bottom}V${top}H${x}V${bottom}`, { class: "arc", stroke });
    figure.addPath(`M${x} ${bottom}l-2.5 -6h5z`, { stroke, fill: stroke });
    if (relation) figure.addLabel("relation", relation, (x + headX) / 2, top - 4);
  }
  tags.forEach((tag, position) => {
    figure.addWord(position, bottom + 20);
    figure.addLabel("tag", tag, figure.centres[position], bottom + 40, view.describeCategory?.(tag));
  });
  return figure.finish(bottom + 48);
}
