"""The beam that widens at close calls, on made-up probabilities."""

from math import log

import pytest

from whisper_ane.decoder.options import SearchOptions
from whisper_ane.decoder.search import CloseCallSearch

END, STOP = 0, 13


def search(table):
    """`table` gives the chances of the tokens that can follow a token. Also counts the rows."""
    found, rows = CloseCallSearch(SearchOptions(length_penalty=None), END, {STOP}), []
    while found.live:
        rows.append(len(found.live))
        chances = [table[(None, *row.tokens)[-1]] for row in found.live]
        found.advance([list(each) for each in chances], [[*map(log, c.values())] for c in chances])
    return list(found.best().tokens), rows


def test_clear_choices_take_one_row():
    assert search({None: {1: 0.95, 2: 0.05}, 1: {3: 0.9, 4: 0.1}, 3: {END: 1}}) == ([1, 3], [1] * 3)


def test_what_follows_decides_a_close_call():
    table = {None: {1: 0.55, 2: 0.45}, 1: {3: 0.1}, 2: {4: 0.99}, 3: {END: 1}, 4: {END: 1}}
    assert search(table) == ([2, 4], [1, 2, 1])


def test_easy_commas_do_not_make_a_longer_text_win():
    table = {None: {152: 0.4, 1: 0.3}, 152: {END: 1}, 1: {11: 1}, 11: {5: 1}, 5: {END: 1}}
    assert search(table)[0] == [152]


def test_rows_that_rejoin_become_one_even_if_one_lags():
    table = {None: {1: 0.6, 9: 0.4}, 9: {1: 0.5}, 6: {END: 1}}
    tokens, rows = search(table | {token: {token + 1: 1} for token in range(1, 6)})
    assert tokens == [1, 2, 3, 4, 5, 6] and rows == [1, 2, 2, 1, 1, 1, 1]


@pytest.mark.parametrize(("extra", "is_kept"), [(9, True), (STOP, False)])
def test_a_close_call_keeps_a_word_but_adds_no_full_stop(extra, is_kept):
    table = {None: {1: 0.55, extra: 0.45}, extra: {1: 1}, 6: {END: 1}}
    tokens, _ = search(table | {token: {token + 1: 1} for token in range(1, 6)})
    assert tokens == [extra] * is_kept + [1, 2, 3, 4, 5, 6]
