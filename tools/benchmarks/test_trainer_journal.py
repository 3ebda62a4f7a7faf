"""The counts that trainer.py reports follow from the journal as its manual says."""

from trainer_journal import Work, lost_and_repeated, peer_steps, seconds_down, shoal_steps

WORK = Work(inputs="", micro_batch_size=1, micro_batches=2)


def event(kind, time, slot, pid=1, **fields):
    return {"kind": kind, "time": time, "slot": slot, "pid": pid, **fields}


def peer_step(time, number, samples, pid=1):
    """The events of a step in which the worker in slot i computes samples[i]."""
    passes = [
        event("pass", time - 1, slot, pid, step=number, samples=[sample])
        for slot, sample in enumerate(samples)
    ]
    return [*passes, event("step", time, 0, pid, step=number, workers=len(samples))]


def test_a_replayed_step_counts_once_and_at_its_last_time():
    events = peer_step(10, 1, [0, 1]) + peer_step(20, 2, [2, 3]) + peer_step(50, 2, [2, 3], pid=2)
    steps = peer_steps(events, WORK)
    assert [(step.number, step.time) for step in steps] == [(1, 10), (2, 50)]
    assert lost_and_repeated(steps, WORK) == (0, 0)


def test_a_resume_at_the_wrong_place_loses_and_repeats_samples():
    events = peer_step(10, 1, [0, 1]) + peer_step(20, 2, [2, 3]) + peer_step(50, 2, [0, 1], pid=2)
    assert lost_and_repeated(peer_steps(events, WORK), WORK) == (2, 2)


def test_a_dead_replicas_share_is_lost_even_if_it_was_computed():
    events = [*peer_step(10, 1, [0, 1]), event("pass", 11, 1, step=2, samples=[3])]
    events += peer_step(20, 2, [2])
    assert lost_and_repeated(peer_steps(events, WORK), WORK) == (1, 0)


def test_shoals_own_count_is_checked_against_the_passes():
    metrics = [{"step": n, "time": 10 * n, "workers": 2, "samples": 2} for n in (1, 2)]

    def counts(samples_by_time):
        events = [event("pass", time, 0, samples=[n]) for time, n in samples_by_time.items()]
        return lost_and_repeated(shoal_steps(events, metrics), WORK)

    assert counts({1: 0, 2: 1, 11: 2, 12: 3, 13: 3}) == (0, 0)
    assert counts({1: 0, 2: 1, 11: 2, 12: 2, 21: 3}) == (1, 1)


def test_a_worker_is_down_from_its_kill_until_a_replacement_is_ready():
    events = [event("kill", 10, 1), event("ready", 14, 0), event("ready", 18, 1)]
    events += [event("kill", 40, 1), event("kill", 45, 1), event("ready", 52, 1)]
    assert seconds_down(events, end=60) == 8 + 12
    assert seconds_down(events, end=50) == 8 + 10
