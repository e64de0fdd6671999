"""One-file bundles."""

import shutil
import zipfile

import pytest
from local import create_finished_run

import treequorum
from data_store.errors import TreequorumError
from data_store.trees import Sentence
from trainer.runs.archive import open_run

TEXT = ["the owl sees a bat", "a bat sees the owl"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    corpus = [Sentence(tuple(text.split()), "test", 1) for text in TEXT]
    return create_finished_run(tmp_path_factory.mktemp("run"), corpus, encoder="characters", steps=2)


@pytest.fixture
def archive(run, tmp_path):
    treequorum.export(run.path, tmp_path / "parser.zip")
    return tmp_path / "parser.zip"


def test_an_archive_parses_as_its_run_does(run, archive):
    assert treequorum.parse(archive, TEXT) == treequorum.parse(run.path, TEXT)


def test_an_archive_is_exported_again_byte_for_byte(archive, tmp_path):
    treequorum.export(archive, tmp_path / "copy.zip")
    assert (tmp_path / "copy.zip").read_bytes() == archive.read_bytes()


def test_export_overwrites_no_other_file(run, archive):
    archive.write_text("notes")
    with pytest.raises(TreequorumError, match="already exists"):
        treequorum.export(run.path, archive)
    assert archive.read_text() == "notes"


def test_parse_does_not_overwrite_its_archive(archive, tmp_path):
    (tmp_path / "link.trees").symlink_to(archive)
    with pytest.raises(TreequorumError, match="also an input"):
        treequorum.parse(archive, TEXT, tmp_path / "link.trees")


def test_a_directory_bundle_that_was_compressed_opens(run, tmp_path):
    treequorum.export(run.path, tmp_path / "bundle")
    path = shutil.make_archive(tmp_path / "compressed", "zip", tmp_path / "bundle")
    assert open_run(path).manifest == run.manifest


@pytest.mark.parametrize(
    ("name", "size", "message"), [("../outside", 1, "is outside it"), ("zeros", 1 << 26, "expands to")]
)
def test_an_unsafe_member_is_refused(tmp_path, name, size, message):
    with zipfile.ZipFile(tmp_path / "unsafe.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr("run.json", "{}")
        file.writestr(name, bytes(size))
    with pytest.raises(TreequorumError, match=message):
        open_run(tmp_path / "unsafe.zip")


def test_a_symbolic_link_is_extracted_as_a_regular_file(archive):
    member = zipfile.ZipInfo("link")
    member.external_attr = 0o120777 << 16
    with zipfile.ZipFile(archive, "a") as file:
        file.writestr(member, "..")
    assert (open_run(archive).path / "link").read_text() == ".."


@pytest.mark.parametrize("damage", [lambda data: data[:-100], lambda data: data.replace(b"seeds", b"Seeds")])
def test_a_damaged_archive_is_refused(archive, damage):
    archive.write_bytes(damage(archive.read_bytes()))
    with pytest.raises(TreequorumError, match=r"parser\.zip: cannot be extracted"):
        treequorum.load(archive)


def test_search_and_report_say_that_an_archive_has_no_trees(archive):
    with pytest.raises(TreequorumError, match="holds no trees"):
        list(treequorum.search(archive, "owl"))
    with pytest.raises(TreequorumError, match="holds no trees"):
        treequorum.report(archive)
