import random

from command import run_cli
from faults import build_induce_arguments, kill_at_each_point

from trainer.runs.run import Run


def test_twenty_kills_across_all_stages_change_no_tree(tmp_path, transformer):
    arguments = build_induce_arguments(tmp_path, transformer, sentence_count=9_000, steps=400)
    reference_run = Run(tmp_path / "reference")
    run_cli(*arguments, reference_run.path)
    shard_count = len(reference_run.store.shards)
    rng = random.Random(0)
    kill_points = [("starting", 0), ("starting", 1), ("starting", 1)]
    for stage, candidates, count in [
        ("embedding", range(1, shard_count - 2), 4),
        ("training", range(20, 760, 20), 8),
        ("parsing", range(1, shard_count - 3), 4),
    ]:
        kill_points += [(stage, progress) for progress in sorted(rng.sample(candidates, count))]
    kill_points.append(("joining", 1))
    assert len(kill_points) == 20

    run = Run(tmp_path / "run")
    kill_at_each_point(arguments, run.path, kill_points)
    run_cli(*arguments, run.path)
    assert run.consensus_path.read_text() == reference_run.consensus_path.read_text()
    assert not list(run.path.rglob("*.partial"))
