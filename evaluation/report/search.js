// The report's search. A hit is a span [start, end] of word positions.

/** Return `text` without case. Upper case merges ß with ss and ς with σ; I, İ, i and ı all become I. */
function foldCase(text) {
  return text.normalize("NFC").toLowerCase().toUpperCase().replaceAll("I\u0307", "I").normalize("NFC");
}

/** Compile a term that matches whole words. `*` is any characters, and `?` in a longer term is one. */
function compileTerm(term) {
  const wildcards = { "*": ".*", "?": term === "?" ? "\\?" : "." };
  const source = foldCase(term)
    .replace(/\*+/g, "*")
    .replace(/[\\^$.*+?()[\]{}|/]/g, (character) => wildcards[character] ?? `\\${character}`);
  return new RegExp(`^${source}$`, "u");
}

/** Return the spans in which consecutive words match `patterns`. */
function findWords(sentence, patterns) {
  sentence.foldedWords ??= sentence.words.map(foldCase);
  const hits = [];
  for (let start = 0; start + patterns.length <= sentence.words.length; start++) {
    if (patterns.every((pattern, offset) => pattern.test(sentence.foldedWords[start + offset]))) {
      hits.push([start, start + patterns.length]);
    }
  }
  return hits;
}

/** Return the spans of the words and phrases of `category` that contain words matching `patterns`. */
function findCategory(sentence, category, patterns) {
  const taggedWords = sentence.tags.map((tag, position) => [position, position + 1, tag]);
  const nodes = [...sentence.spans, ...taggedWords].filter(([, , label]) => label === category);
  if (!nodes.length || !patterns.length) return nodes;
  const wordHits = findWords(sentence, patterns);
  return nodes.filter(([start, end]) => wordHits.some(([first, last]) => start <= first && last <= end));
}

/** Return the sentences that match `query`, each with the set of its matching word positions. */
function searchSentences(sentences, query) {
  const terms = query.normalize("NFC").split(/\s+/).filter(Boolean);
  if (!terms.length) return sentences.map((sentence) => ({ sentence, hitPositions: new Set() }));
  const patterns = terms.map(compileTerm);
  const results = [];
  for (const sentence of sentences) {
    const hitPositions = new Set();
    for (const [start, end] of [...findWords(sentence, patterns), ...findCategory(sentence, terms[0], patterns.slice(1))]) {
      for (let position = start; position < end; position++) hitPositions.add(position);
    }
    if (terms.length === 1 && terms[0].replace(/^#/, "") === `${sentence.number}`) {
      results.unshift({ sentence, hitPositions });
    } else if (hitPositions.size) {
      results.push({ sentence, hitPositions });
    }
  }
  return results;
}
