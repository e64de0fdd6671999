"""Writing to `--out`: links, special files, permissions and failures."""

import bz2
import gzip
import lzma
import os
import stat
import sys
from pathlib import Path

import pytest

from data_store.errors import TreequorumError
from data_store.output import write_lines
from data_store.run_directory import RunDirectory


@pytest.fixture
def input_path(tmp_path):
    path = tmp_path / "corpus" / "part" / "input.txt"
    path.parent.mkdir(parents=True)
    path.write_text("original\n")
    return path


@pytest.mark.parametrize("link_method", [Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize("parent_count", [0, 2], ids=["file", "directory"])
def test_refuses_an_input_and_a_link_to_it(input_path, tmp_path, link_method, parent_count):
    link = tmp_path / "link.txt"
    link_method(link, input_path)
    named_input = [input_path, *input_path.parents][parent_count]
    for out in (input_path, link):
        with pytest.raises(TreequorumError, match="is also an input"):
            write_lines(["new"], out, [named_input])
    assert input_path.read_text() == "original\n"


def test_refuses_a_stage_file_of_an_input_run(tmp_path):
    run = RunDirectory(tmp_path)
    run.manifest_path.touch()
    with pytest.raises(TreequorumError, match="is part of the run"):
        write_lines(["new"], run.get_stage_directory("probe") / "result.txt", [run.path])


def test_refuses_redirected_standard_input(input_path, monkeypatch):
    with input_path.open() as file:
        monkeypatch.setattr(sys, "stdin", file)
        with pytest.raises(TreequorumError, match="standard input"):
            write_lines(["new"], input_path, ["-"])
    assert input_path.read_text() == "original\n"


def test_refuses_standard_output_that_appends_to_an_input(input_path, monkeypatch):
    with input_path.open("a") as file:
        monkeypatch.setattr(sys, "stdout", file)
        with pytest.raises(TreequorumError, match="standard output: is also an input"):
            write_lines(["new"], None, [input_path])


def test_another_name_for_standard_output_keeps_appending(input_path, monkeypatch):
    with input_path.open("a") as file:
        monkeypatch.setattr(sys, "stdout", file)
        write_lines(["new"], Path(f"/dev/fd/{file.fileno()}"))
    assert input_path.read_text() == "original\nnew\n"


@pytest.mark.parametrize("target_name", ["input.txt", "missing.txt"])
def test_writes_through_a_symbolic_link(input_path, tmp_path, target_name):
    link = tmp_path / "link.txt"
    link.symlink_to(input_path.with_name(target_name))
    write_lines(["new"], link)
    assert link.is_symlink()
    assert input_path.with_name(target_name).read_text() == "new\n"


def test_writes_into_a_fifo(tmp_path):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    with os.fdopen(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_lines(["a", "b"], fifo)
        assert reader.read() == "a\nb\n"
    assert fifo.is_fifo()


def test_writes_into_a_device():
    controller, terminal = os.openpty()
    try:
        write_lines(["a"], Path(os.ttyname(terminal)))
        assert os.read(controller, 1) == b"a"
    finally:
        os.close(controller)
        os.close(terminal)


def test_refuses_a_write_protected_file(input_path):
    input_path.chmod(0o444)
    with pytest.raises(PermissionError, match="write-protected"):
        write_lines(["new"], input_path)
    assert input_path.read_text() == "original\n"


def test_refuses_a_directory(tmp_path):
    with pytest.raises(TreequorumError, match="is a directory"):
        write_lines(["new"], tmp_path)


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_keeps_the_mode_during_and_after_writing(input_path, mode):
    input_path.chmod(mode)

    def iter_modes():
        for path in input_path.parent.iterdir():
            yield oct(stat.S_IMODE(path.stat().st_mode))

    write_lines(iter_modes(), input_path)
    assert input_path.read_text().split() == [oct(mode), oct(mode)]
    assert stat.S_IMODE(input_path.stat().st_mode) == mode


def test_a_failure_leaves_the_previous_output_and_no_temporary_file(input_path):
    def iter_failing_lines():
        yield "new"
        raise TreequorumError("failure")

    with pytest.raises(TreequorumError, match="failure"):
        write_lines(iter_failing_lines(), input_path)
    assert input_path.read_text() == "original\n"
    assert list(input_path.parent.iterdir()) == [input_path]


@pytest.mark.parametrize(("suffix", "module"), [(".GZ", gzip), (".bz2", bz2), (".xz", lzma)])
def test_compresses_by_suffix(tmp_path, suffix, module):
    out = tmp_path / f"out.txt{suffix}"
    write_lines(["çay", "狗"], out)
    write_lines(["çay", "狗"], out, overwrite=False)
    assert module.decompress(out.read_bytes()).decode() == "çay\n狗\n"
