from pathlib import Path

from namespaces import require_programs, run_in_namespaces

import treequorum
from trainer.runs.progress import read_progress
from trainer.runs.run import Run


@require_programs("/usr/sbin/sshd", "ssh", "rsync")
def test_ten_seeds_finish_on_three_hosts_although_one_is_killed(tmp_path):
    results = run_in_namespaces(Path(__file__).with_name("three_hosts.py"), tmp_path)
    assert "use a shared file system" in results["unshared_directory"]
    assert "cannot join Ray" in results["wrong_token"]
    assert results["exit_status"] == 0, results["output"]
    assert "was interrupted" in results["output"]

    grammar = treequorum.load(tmp_path / "run")
    assert grammar.seeds == list(range(10))
    assert len(grammar.trees) == 300
    hosts_by_seed = [set(read_progress(Run(grammar.path), seed).hosts) for seed in grammar.seeds]
    assert all(len(hosts) > 1 for hosts in hosts_by_seed)
    assert results["killed_host"] not in hosts_by_seed[-1]
    assert list((tmp_path / "first/treequorum/env").glob("lib/*/site-packages/trainer/runs/run.py"))
