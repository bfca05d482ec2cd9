"""A linear head on an encoder's vectors, and the spreading of labels to their neighbours."""

import numpy as np
import torch
from scipy import sparse
from sklearn.linear_model import RidgeCV
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from han_model.summary.scale import Scale
from han_model.training.teachers.linear import level_weights

_COST = 20  # scikit-learn's C. Vectors of length one need large weights
_ITERATIONS = 50  # of L-BFGS, by which the labels have settled
_RIDGE_PENALTIES = np.logspace(-1, 2, 7)
_LEAST_VARIANCE = 0.01  # of a position on a scale, so that a perfect fit still gives soft targets
_NEIGHBOURS, _NEARNESS_POWER = 10, 3  # the cube of the cosine makes the nearest count most
_SIMILARITIES_AT_ONCE = 20_000_000  # bounds memory


def fit_head(
    vectors: np.ndarray, targets: np.ndarray, multi_label: bool, scale: Scale | None
) -> np.ndarray:
    """[width + 1, classes]; the last row is the bias. scikit-learn's takes no soft targets."""
    if scale:
        ridge = RidgeCV(_RIDGE_PENALTIES).fit(vectors, targets @ scale.positions)
        variance = max(-ridge.best_score_, _LEAST_VARIANCE)
        line = np.append(ridge.coef_, ridge.intercept_)
        return (level_weights(line, scale) / variance).astype(np.float32)
    inputs, wanted = torch.from_numpy(vectors).float(), torch.from_numpy(targets).float()
    weights = torch.zeros(vectors.shape[1] + 1, targets.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [weights], max_iter=_ITERATIONS, history_size=10, line_search_fn="strong_wolfe"
    )
    error = binary_cross_entropy_with_logits if multi_label else cross_entropy

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        value = error(inputs @ weights[:-1] + weights[-1], wanted, reduction="sum")
        value = (value + weights[:-1].square().sum() / (2 * _COST)) / len(inputs)
        value.backward()
        return value

    optimiser.step(loss)
    return weights.detach().numpy()


def neighbour_graph(vectors: np.ndarray, device: str) -> sparse.csr_matrix:
    """Each vector joined to its nearest, symmetrically normalised (Zhou et al., 2003)."""
    size, points = len(vectors), torch.from_numpy(vectors).to(device)
    count = min(_NEIGHBOURS, size - 1)
    parts = points.split(max(1, _SIMILARITIES_AT_ONCE // size))
    found = zip(*((part @ points.T).topk(count + 1) for part in parts), strict=True)
    cosines, nearest = (torch.cat(some)[:, 1:].cpu().numpy().ravel() for some in found)
    edges = cosines.clip(0) ** _NEARNESS_POWER, nearest, np.arange(size + 1) * count
    graph = sparse.csr_matrix(edges, (size, size))
    graph += graph.T
    scaling = sparse.diags((np.asarray(graph.sum(1))[:, 0] + 1e-9) ** -0.5)
    return (scaling @ graph @ scaling).tocsr()


def spread(graph: sparse.csr_matrix, mass: np.ndarray, reach: float) -> np.ndarray:
    """At each step a document takes the share `reach` from its neighbours, and the rest anew."""
    flowing = mass
    for _ in range(round(2.5 / (1 - reach))):  # after which under a tenth is still on its way
        flowing = reach * (graph @ flowing) + (1 - reach) * mass
    return flowing
