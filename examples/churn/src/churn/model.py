"""A logistic regression, small enough to read."""

from dataclasses import dataclass

import numpy as np
import pandas as pd


def features(customers: pd.DataFrame) -> pd.DataFrame:
    numbers = customers[["months", "monthly_fee", "support_calls"]]
    return numbers.assign(monthly_plan=customers["plan"] == "monthly").astype(float)


@dataclass(frozen=True)
class Model:
    means: dict[str, float]
    spreads: dict[str, float]
    weights: dict[str, float]
    bias: float

    def risk(self, customers: pd.DataFrame) -> pd.Series:
        scaled = (features(customers) - pd.Series(self.means)) / pd.Series(self.spreads)
        return 1 / (1 + np.exp(-(scaled @ pd.Series(self.weights) + self.bias)))


def train(customers: pd.DataFrame, steps: int = 500) -> Model:
    table = features(customers)
    scaled, left = ((table - table.mean()) / table.std()).to_numpy(), customers["left"].to_numpy()
    weights, bias = np.zeros(scaled.shape[1]), 0.0
    for _ in range(steps):
        error = 1 / (1 + np.exp(-(scaled @ weights + bias))) - left
        weights -= scaled.T @ error / len(left)
        bias -= error.mean()
    named = pd.Series(weights, table.columns).round(6).to_dict()
    return Model(
        table.mean().round(6).to_dict(), table.std().round(6).to_dict(), named, round(float(bias), 6)
    )
