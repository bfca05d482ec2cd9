"""How training chooses the network's width."""

import pyarrow as pa
import pytest

from han_model.training.cross_validation import HeldOut
from han_model.training.recipe import Recipe
from han_model.training.trainer import train
from tests.support import records


def trained(classes=None, **recipe):
    """The widths that were tried, and the model's."""
    rows, captions = records(60), []
    labels = [f"c{n % classes}" if classes else row["label"] for n, row in enumerate(rows)]
    examples = [(pa.array([row["text"] for row in rows]), labels)]
    quick = Recipe(embedding=8, max_rounds=1, distillation=False, **recipe)
    model = train(
        lambda: examples,
        quick,
        "cpu",
        report=lambda done, caption: captions.append(caption),
        validation=lambda: examples,
    )
    tried = {int(one.split()[1].rstrip(",")) for one in captions if one.startswith("width ")}
    return sorted(tried), model.shape.hidden


@pytest.mark.parametrize(
    ("losses", "tried", "chosen"),
    [
        ({16: 0.2, 32: 0.18}, [16, 32], 16),  # 60 documents cannot tell these apart
        ({16: 1.0, 32: 0.98}, [16, 32], 16),
        ({16: 1.0, 32: 0.95, 48: 0.95}, [16, 32, 48], 32),  # noisy labels hide no difference
        ({16: 1.0, 32: 0.7, 48: 0.7}, [16, 32, 48], 32),
        ({16: 1.0, 32: 0.7, 48: 0.4}, [16, 32, 48], 48),
    ],
)
def test_a_wider_network_has_to_win_clearly(monkeypatch, losses, tried, chosen):
    waiting, given = iter(losses.values()), []

    def loss(held_out):
        if not any(one is held_out for one, _ in given):
            given.append((held_out, next(waiting)))
        return next(value for one, value in given if one is held_out)

    monkeypatch.setattr(HeldOut, "loss", loss)
    assert trained() == (tried, chosen)


def test_many_classes_take_the_widest():
    assert trained(classes=20) == ([], 48)


def test_a_given_width_is_kept():
    assert trained(hidden=5) == ([], 5)
