from pathlib import Path

from namespaces import require_programs, run_in_namespaces


@require_programs()
def test_tasks_move_to_a_gpu_node_that_joins_after_the_start(tmp_path):
    results = run_in_namespaces(Path(__file__).with_name("late_gpu_node.py"), tmp_path)
    assert results == {"early": ["", ""], "late": ["0", "0"]}
