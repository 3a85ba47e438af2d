"""The lecture's pictures, drawn by the learning objects on synthetic data."""

import numpy as np
from figures import panels, save

from clop import *

random = np.random.default_rng(3)
y = np.repeat([-1, 1], 30)
angle = random.uniform(0, np.pi, 60)
noise = random.normal(size=(60, 2))
apart, overlapping = (data(noise + gap * y[:, None], y) for gap in (2.2, 0.9))
moons = data(np.column_stack([np.cos(angle) + y / 2, (0.3 - np.sin(angle)) * y]) + 0.12 * noise, y)
x = np.sort(random.uniform(-3, 3, 70))
wave = data(x[:, None], np.sinc(x) + 0.08 * random.normal(size=70))
clouds = data(np.repeat([[0, 0], [6, 1], [2, 6]], 40, axis=0) + random.normal(size=(120, 2)) * 0.8)

PICTURES = {
    "perceptron": (perceptron, apart),
    "hard margin": (svc("shrinkage=0"), apart),
    "soft margin": (svc("shrinkage=0;C=1"), overlapping),
    "polynomial kernel": (svc("degree=3"), moons),
    "Gaussian kernel": (svc("degree=0;gamma=2"), moons),
    "exponential kernel": (svc("degree=0;gamma=1;kernel=exponential"), moons),
    "hybrid kernel": (svc("degree=2;gamma=1"), moons),
    "regression tube": (svr("degree=0;gamma=1;C=10;epsilon=0.12"), wave),
    "one class": (one_class_svm("gamma=0.15;nu=0.1"), clouds),
    "density": (svm_density("sigma=0.3;epsilon=0.02"), clouds),
    "clusters": (svm_clustering("gamma=0.15"), clouds),
}

*axes, last = panels(3, 4, (13, 9)).flat
for ax, (title, (model, d)) in zip(axes, PICTURES.items(), strict=True):
    plot_decision(train(model, d)[1], d, ax).set_title(title)
margins = np.linspace(-2, 3, 251)
for name in ("class_loss", "hinge_loss", "squared_hinge_loss", "logistic_loss", "quadratic_loss"):
    last.plot(
        margins,
        [loss(data([[z], [-z]], [1, -1]), name) for z in margins],
        ":" if name == "quadratic_loss" else "-",
        label=name,
    )
last.set(title="loss functions", xlabel="y f(x)", ylim=(-0.1, 4))
last.legend(fontsize="small")
last.figure.suptitle("Synthetic data; support vectors are ringed")
save(last, "lecture.png")
