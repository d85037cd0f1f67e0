from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from maskworld_server.workers.placement import Placement


@settings(max_examples=25)
@given(st.integers(1, 6), st.integers(1, 40), st.randoms(use_true_random=True))
def test_a_vector_env_stays_evenly_spread_and_no_episode_moves(tmp_path_factory, count, size, rng):
    path = tmp_path_factory.mktemp("table") / "placement"
    views = [Placement(path) for _ in range(count)]
    for worker, view in enumerate(views):
        view.add_worker(worker)
    placed = {}
    for step in range(10):
        kept = [key for key in placed if rng.random() < 0.7]
        new = [f"{step}-{number}" for number in range(size - len(kept))]
        view = rng.choice(views)
        now = view.place(kept, view.ready_workers(), new=new)
        shares = Counter(now.values())
        assert max(shares.values()) - min(shares[worker] for worker in range(count)) <= 1
        assert all(now[key] == placed[key] for key in kept)
        placed = now


def test_only_a_lost_workers_episodes_move(tmp_path):
    table, keys = Placement(tmp_path / "placement"), list("abcdefghi")
    for worker in range(3):
        table.add_worker(worker)
    before = table.place(keys, table.ready_workers())
    table.remove_worker(1)
    after = table.place(keys, table.ready_workers())
    assert [key for key in keys if after[key] != before[key]] == [k for k in keys if before[k] == 1]
    assert set(after.values()) == {0, 2}
