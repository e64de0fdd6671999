"""report.html in a headless browser."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from command import wait_until
from local import create_finished_run
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait
from toy import generate_toy_corpus

import treequorum
from data_store.trees import Sentence, Tree
from evaluation.consensus.parse import Parse
from trainer.runs.tree_files import iter_consensus

MARKUP_WORDS = (
    "</script><script>document.title='run'</script>",
    '"><img',
    "src=x>",
    "=SUM(A1)",
    "{{7*7}}",
    "(",
)
RIGHT_TO_LEFT_WORDS = ("مەن", "كىتاب", "ئوقۇدۇم")
CASED_WORDS = ("İstanbul", "STRASSE", "Irmak", "ΟΔΟΣ")
LONG_SENTENCE = (*["unremarkable"] * 30, "last")
TREEBANK = generate_toy_corpus(60, max_length=8)
CHROME_ARGUMENTS = (
    "--headless",
    "--no-sandbox",
    "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)

pytestmark = pytest.mark.skipif(not shutil.which("chromedriver"), reason="needs chromium and chromium-driver")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    texts = [MARKUP_WORDS, RIGHT_TO_LEFT_WORDS] * 39 + [CASED_WORDS, LONG_SENTENCE]
    unannotated = [Sentence(words, "test.txt", 1) for words in texts]
    directory = tmp_path_factory.mktemp("run")
    return create_finished_run(
        directory, TREEBANK + unannotated, 2, model="multinomial", steps=20, categories=4
    )


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    for argument in CHROME_ARGUMENTS:
        options.add_argument(argument)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture
def page(browser, run):
    """The browser with the report loaded. The test fails if the page logs an error."""
    browser.get(run.report_path.as_uri())
    WebDriverWait(browser, 20).until(lambda _: get_texts(browser, "#page-status") == ["1 to 10 of 140"])
    yield browser
    assert not browser.get_log("browser")


def get_texts(page, selector):
    return [element.text for element in page.find_elements("css selector", selector)]


def search_trees(page, query):
    page.find_element("id", "search").send_keys(query)


def test_the_page_shows_scores_curves_and_gold_trees(page, run):
    recall = json.loads(run.metrics_path.read_text())["recall"]
    assert get_texts(page, ".highlighted td")[1] == f"{recall:.1f}"
    assert len(get_texts(page, "polyline")) == 2
    assert get_texts(page, "#phrases .matrix thead th")[-1] == "NotInPred"
    assert tuple(get_texts(page, "article:first-child .gold .word")) == TREEBANK[0].words


def test_spans_are_marked_as_matching_or_crossing_the_gold_tree(page, run):
    matched_count = 0
    crossing_count = 0
    for sentence, parse in zip(TREEBANK[:10], iter_consensus(run), strict=False):
        gold_spans = {node[:2] for node in sentence.tree.constituents}
        matched_count += sum(node[:2] in gold_spans for node in parse.tree.constituents)
        # The gold trees are binary, so every other span crosses one of their spans.
        crossing_count += sum(node[:2] not in gold_spans for node in parse.tree.constituents)
    assert crossing_count > 0
    assert len(page.find_elements("css selector", "article .matched")) == matched_count
    assert len(page.find_elements("css selector", "article .crossing")) == crossing_count


def test_paging_stops_at_the_first_page(page):
    page.find_element("id", "previous").click()
    page.find_element("id", "next").click()
    assert get_texts(page, "#page-status") == ["11 to 20 of 140"]


def test_words_that_contain_markup_stay_text(page):
    search_trees(page, "=sum(*")
    assert tuple(get_texts(page, "article:first-child .word")) == MARKUP_WORDS
    assert MARKUP_WORDS[0] in page.find_element("id", "categories").text
    assert page.title != "run"
    assert not get_texts(page, "img")


def test_a_right_to_left_sentence_is_drawn_from_the_right(page):
    search_trees(page, RIGHT_TO_LEFT_WORDS[1])
    words = page.find_elements("css selector", "article:first-child .word")
    first_x, second_x, third_x = (word.location["x"] for word in words)
    assert first_x > second_x > third_x


def test_the_page_opens_with_captioned_trees(page):
    assert page.find_element("css selector", "section").get_attribute("id") == "browser"
    assert get_texts(page, "article:first-child .caption") == ["Learned tree", "Gold tree"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("istanbul", ["İstanbul"]),
        ("straße ırmak οδος", ["STRASSE", "Irmak", "ΟΔΟΣ"]),
        ("stanbul", []),
        ("*tanb?l", ["İstanbul"]),
    ],
)
def test_the_search_highlights_whole_words_in_any_case(page, query, expected):
    search_trees(page, query)
    assert get_texts(page, "mark") == expected


def test_a_category_with_a_word_finds_the_phrases_that_contain_it(page, run):
    parse = list(iter_consensus(run))[-2]
    _, _, root_label = parse.tree.constituents[0]
    search_trees(page, f"{root_label} irmak")
    assert tuple(get_texts(page, "mark")) == CASED_WORDS


def test_a_wide_tree_fits_and_zooms_to_the_hit(page):
    search_trees(page, "last")
    viewport = page.find_element("css selector", ".viewport").rect
    svg = page.find_element("css selector", ".viewport svg")
    assert int(svg.get_dom_attribute("width")) > 2 * viewport["width"]
    assert svg.rect["width"] == pytest.approx(viewport["width"], abs=1)

    for _ in range(2):
        page.find_element("css selector", ".zoom-in").click()
    assert svg.rect["width"] == pytest.approx(1.4**2 * viewport["width"], abs=3)
    assert 0 < page.find_element("css selector", ".hit").rect["x"] - viewport["x"] < viewport["width"]

    page.find_element("css selector", ".fit").click()
    assert svg.rect["width"] == pytest.approx(viewport["width"], abs=1)


def test_a_downloaded_tree_is_an_svg_file_with_the_words(page, tmp_path):
    page.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    search_trees(page, "#61")
    page.find_element("css selector", ".download").click()
    path = tmp_path / "sentence-61-learned.svg"
    wait_until(lambda: path.exists() and path.stat().st_size, seconds=20)
    words = ElementTree.parse(path).findall(".//{http://www.w3.org/2000/svg}text[@class='word']")
    assert tuple(word.text for word in words) == MARKUP_WORDS


def test_a_parsed_file_shows_long_tags_apart_and_its_dependencies(browser, tmp_path):
    tree = Tree.from_spans(["a", "b", "c"], ["a-very-long-tag"] * 3, [(0, 2, "P")])
    path = tmp_path / "parsed.jsonl"
    path.write_text(Parse(tree, (1.0, 0.5), "1", (1, -1, 1), ("nsubj", "root", "obj")).to_json() + "\n")
    browser.get(treequorum.report(path).as_uri())
    first, second, _ = wait_until(lambda: browser.find_elements("css selector", ".tag"), seconds=20)
    assert first.rect["x"] + first.rect["width"] < second.rect["x"]

    browser.find_element("id", "dependencies").click()
    assert get_texts(browser, ".relation") == ["nsubj", "obj", "root"]
