"""The manual's plot shows the figures of its table."""

from plot_figures import PAGE, PLOT, Figure, draw, read_figures


def test_a_row_gives_its_two_medians():
    page = "Text.\n\n| Work | Rate | Usual | Best |\n|---|---|---|---|\n"
    page += "| `a` & b | 7 | 3.5 (3.1 to 4.0) | 1.5 |\n| c | 8 | 0.7 | |\n\n| Another |\n"
    figures = read_figures(page)
    assert figures == [Figure("a & b", 3.5, 1.5), Figure("c", 0.7, None)]
    assert ">a &amp; b<" in draw(figures)


def test_the_plot_is_that_of_the_page():
    assert PLOT.read_text() == draw(read_figures(PAGE.read_text())), "run plot_figures.py"
