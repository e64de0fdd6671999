from itertools import islice

import pytest

from trainer.training.data_loader import DatasetLoader, prefetch_items

LOADER = DatasetLoader(range(10), range(5), batch_size=3, collate=list)


def get_examples(batch):
    return [example for inputs, weight in batch.micro_batches if weight for example in inputs]


def test_each_epoch_is_another_permutation():
    batches = list(islice(LOADER.iter_batches((), rank=0, world_size=1), 8))
    examples = [example for batch in batches for example in get_examples(batch)]
    assert [batch.global_size for batch in batches] == [3, 3, 3, 1] * 2
    assert sorted(examples[:10]) == list(range(10))
    assert sorted(examples[10:]) == list(range(10))
    assert examples[:10] != examples[10:]


def test_the_stream_resumes_from_every_position():
    batches = list(islice(LOADER.iter_batches((), rank=0, world_size=1), 14))
    for index, batch in enumerate(batches[:9]):
        resumed = LOADER.iter_batches(batch.next_position, rank=0, world_size=1)
        assert list(islice(resumed, 5)) == batches[index + 1 : index + 6]


def test_a_rank_without_examples_gets_a_placeholder():
    last_batches = [list(LOADER.iter_validation_batches(rank, world_size=3))[-1] for rank in range(3)]
    assert [batch.micro_batches for batch in last_batches] == [[([3], 1.0)], [([4], 1.0)], [([3], 0.0)]]
    assert [batch.global_size for batch in last_batches] == [2, 2, 2]


def test_an_empty_dataset_is_refused():
    with pytest.raises(ValueError, match="at least one example"):
        DatasetLoader([], range(5), batch_size=3)


def test_prefetching_keeps_the_order_and_raises_the_readers_error():
    assert list(prefetch_items(iter(range(10)), chunk_size=4)) == list(range(10))
    with pytest.raises(ZeroDivisionError):
        list(prefetch_items((1 / divisor for divisor in (2, 1, 0)), chunk_size=4))
