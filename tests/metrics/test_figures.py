from memoryhub.metrics.charts import Chart, Column, Plot, Shape, Unit
from memoryhub.metrics.figures import figure


def test_points_that_coincide_share_one_label():
    chart = Chart(
        title="",
        explanation="",
        when_empty="",
        columns=[Column("attempt", "", Unit.TEXT), Column("success", "", Unit.SHARE), Column("tokens", "")],
        rows=[{"attempt": name, "success": 0.5, "tokens": tokens} for name, tokens in (("A", 9), ("B", 7), ("C", 9))],
        plot=Plot(Shape.SCATTER, ("success",), against="tokens"),
    )

    assert figure(chart)["data"][0]["text"] == ["A, C", "B", ""]
