from pathlib import Path

from namespaces import require_programs, run_in_namespaces

import treequorum


@require_programs("slurmctld", "slurmd", "sbatch")
def test_the_slurm_script_trains_on_two_nodes_and_returns_the_commands_exit_status(tmp_path):
    results = run_in_namespaces(Path(__file__).with_name("slurm_cluster.py"), tmp_path)
    assert results["exit_status"] == 0, (tmp_path / "good.out").read_text()
    assert sorted(treequorum.status(tmp_path / "run")["seeds"][0]["hosts"]) == ["node1", "node2"]
    assert results["bad_input_exit_status"] == 1
    assert "absent.txt: No such file" in (tmp_path / "bad.out").read_text()
    assert "slurmd" in results["live_processes"]
    assert "raylet" not in results["live_processes"]
