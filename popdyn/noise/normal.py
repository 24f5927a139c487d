"""Normal noise, the default."""

import math

import numpy as np

from popdyn.arrays import Floats
from popdyn.codegen.functions import log, polynomial
from popdyn.codegen.graph import Node
from popdyn.noise.family import Family, Information


class Normal(Family):
    name, size = "normal", "SD"

    def log_density(self, w: Node) -> Node:
        return -0.5 * (w * w + math.log(2 * math.pi))

    def deviance(self, error: Node, variance: Node) -> Node:
        return error * error * (1 / variance) + log(2 * math.pi * variance)  # spares a root

    def log_cdf(self, w: Node) -> Node:
        # erfc underflows in the far tail, where the asymptotic series has long been exact.
        series = polynomial(1 / (w * w), (1, -1, 3, -15, 105, -945, 10395))
        tail = self.log_density(w) + log(series / -w)
        return (w < -20).choose(tail, log(0.5 * (w * -math.sqrt(0.5)).apply("erfc")))

    def information(self) -> Information:
        return Information(location=1, scale=2)

    def draw(self, normal: Floats, rng: np.random.Generator) -> Floats:
        return normal

    def normal_square(self, square: Floats) -> Floats:
        return square
