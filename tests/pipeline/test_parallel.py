import numpy as np

from bandloom.analysis.apply import classify
from bandloom.analysis.train import Example, train
from bandloom.pipeline.compute import parallel
from bandloom.simulators.offline import SimulatedCube
from bandloom.simulators.phantom import make_phantom


def test_two_cores_give_the_bits_of_one(monkeypatch):
    scene = make_phantom(3, (131, 175))
    cube = SimulatedCube(scene, range(450, 901, 25), 3)
    model = train([Example(cube, scene.labels, "a")], method="linear")
    alone = classify(cube, model)
    monkeypatch.setattr(parallel, "LEAST_PIXELS", 0)
    np.testing.assert_array_equal(classify(cube, model).probabilities, alone.probabilities)
