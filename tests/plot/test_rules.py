import pytest
from sklearn.exceptions import NotFittedError

from skps import InputError, RuleRanking, plot
from skps.datasets import make_matched_pairs


@pytest.fixture(scope="module")
def ranking():
    data = make_matched_pairs(random_state=0)
    ranking = RuleRanking(data.rules, gamma=2, random_state=0)
    return ranking.fit(data.X, data.y, treatment=data.treatment, pair=data.pair)


def test_hasse_diagram_draws_only_covering_edges_upward(ranking):
    ax = plot.hasse_diagram(ranking)
    name_at = {text.get_position(): text.get_text() for text in ax.texts}
    ends = [line.get_xydata()[[0, -1]] for line in ax.lines]
    edges = {(name_at[tuple(low)], name_at[tuple(high)]) for low, high in ends}
    assert edges == {("r0", "r1"), ("r1", "r2"), ("r0", "r3"), ("r0", "r4"), ("r0", "r5")}
    assert all(low[1] < high[1] for low, high in ends)
    assert [t.get_text() for t in ax.texts if t.get_color() == "white"] == ranking.maximal_


def test_hasse_diagram_of_an_empty_order(ranking):
    ax = plot.hasse_diagram(ranking, gamma=100)
    assert (len(ax.lines), len({text.get_position() for text in ax.texts})) == (0, 6)


def test_rule_sets_mark_the_table(ranking):
    maximal, positive = plot.rule_sets(ranking, gamma=[100, 4]).collections
    assert positive.get_offsets().tolist() == [[0, 1], [0, 2]]
    assert len(maximal.get_offsets()) == 5 + 6
    assert len(plot.rule_sets(ranking, gamma=[100]).collections[1].get_offsets()) == 0


@pytest.mark.parametrize("draw", [plot.hasse_diagram, plot.rule_sets])
def test_plots_need_a_fitted_ranking(draw):
    with pytest.raises(NotFittedError):
        draw(RuleRanking({}))
    with pytest.raises(InputError, match="fitted RuleRanking"):
        draw("ranking")
