import numpy as np
from scipy.interpolate import CubicSpline

from kriglet.model.spline import PenalisedSpline

VALUES = 1e6 + np.random.default_rng(0).lognormal(size=200)
SPLINE = PenalisedSpline.for_values(VALUES, 9)


def test_the_sum_of_squared_coefficients_is_the_roughness():
    grid = np.linspace(VALUES.min(), VALUES.max(), 100_001)
    curvature = CubicSpline(SPLINE.knots, SPLINE(SPLINE.knots), bc_type="natural")(grid, 2)
    roughness = curvature.T @ curvature
    np.testing.assert_allclose(roughness / roughness[0, 0], np.eye(7), atol=1e-4)


def test_the_basis_leaves_the_straight_line_to_the_fixed_terms():
    line = np.column_stack([np.ones(200), VALUES - VALUES.mean()])
    np.testing.assert_allclose(line.T @ SPLINE(VALUES), 0, atol=1e-6)


def test_beyond_the_data_the_curve_is_straight():
    np.testing.assert_allclose(np.diff(SPLINE(VALUES.max() + np.arange(4.0)), 2, axis=0), 0, atol=1e-7)
