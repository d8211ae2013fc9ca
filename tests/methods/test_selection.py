from fedloom.methods import selection


def candidate(round, **losses):
    return selection.Candidate(
        round=round, losses={site: (loss, 10) for site, loss in losses.items()}
    )


def test_two_rounds_are_compared_on_the_sites_that_scored_both_and_by_todays_trust():
    first, second = candidate(1, a=0.5, bad=0.6, away=0.01), candidate(2, a=0.4, bad=2.0)
    assert selection.better(first, second, {"a": 1, "bad": 1, "away": 1}) == first
    assert selection.better(first, second, {"a": 1, "bad": 0, "away": 1}) == second


def test_a_wobble_in_the_last_digits_is_no_improvement():
    holder = candidate(9, a=0.257396574)
    assert selection.better(holder, candidate(13, a=0.257396573), {"a": 1}) == holder
    assert selection.better(holder, candidate(13, a=0.25739), {"a": 1}).round == 13


def test_an_unscored_round_wins_only_if_no_round_was_scored():
    assert selection.better(candidate(1, a=0.5), candidate(2), {"a": 1}).round == 1
    assert selection.better(candidate(1), candidate(2), {"a": 1}).round == 2
