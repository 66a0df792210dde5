import os
import random
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

from memoryhub.llm.builtin import engine
from memoryhub.llm.builtin.chat import Chat
from memoryhub.llm.builtin.graphs import Graph
from memoryhub.llm.builtin.sessions import open_session


def test_a_linear_layer_in_bytes_is_close_and_each_token_is_on_its_own(tmp_path):
    dice, graph = np.random.default_rng(0), Graph()
    # All of one sign and size, which is what overflows.
    weight, bias = dice.uniform(0.9, 1, (8, 64)).astype("f"), dice.normal(size=8).astype("f")
    graph.save(tmp_path, graph.linear(graph.input("x", np.float32, "tokens", 64), weight, bias))
    x = dice.uniform(0.9, 1, (3, 64)).astype("f") * np.float32([[1], [1000], [0]])
    session = open_session(tmp_path, threads=1)

    [together], [alone] = session.run(None, {"x": x}), session.run(None, {"x": x[:1]})

    assert together == pytest.approx(x @ weight.T + bias, rel=0.005)
    assert (together[0] == alone[0]).all()


def test_by_blocks_one_huge_value_does_not_drown_the_others(tmp_path):
    dice, graph = np.random.default_rng(0), Graph()
    weight, x = dice.normal(size=(8, 256)).astype("f"), dice.normal(size=(3, 256)).astype("f")
    weight[:, :64], x[:, 0] = 0, 1000
    graph.save(tmp_path, graph.linear_by_blocks(graph.input("x", np.float32, "tokens", 256), weight))

    [result] = open_session(tmp_path, threads=1).run(None, {"x": x})

    assert result == pytest.approx(x @ weight.T, abs=0.5)


@pytest.mark.parametrize(
    ("temperature", "top_p", "shares"),
    [(0, 1, [0, 1, 0]), (1, 1, [0.1, 0.6, 0.3]), (1, 0.7, [0, 2 / 3, 1 / 3]), (0.5, 1, [1 / 46, 36 / 46, 9 / 46])],
)
def test_tokens_are_drawn_by_temperature_and_top_p(monkeypatch, temperature, top_p, shares):
    monkeypatch.setattr(engine, "random", random.Random(0))
    chat = Chat(messages=(), max_tokens=1, temperature=temperature, top_p=top_p)

    drawn = Counter(engine._choose(np.log([0.1, 0.6, 0.3]), chat) for _ in range(2000))

    assert [drawn[token] / 2000 for token in range(3)] == pytest.approx(shares, abs=0.03)


def test_the_runtime_keeps_nothing_for_its_maker(tmp_path):
    """With its telemetry on, it writes a device id as soon as it is imported."""
    environment = {"HOME": str(tmp_path), "PYTHONPATH": os.pathsep.join(sys.path)}

    subprocess.run([sys.executable, "-c", "import memoryhub.llm.builtin.sessions"], env=environment, check=True)

    assert not [*tmp_path.iterdir()]
