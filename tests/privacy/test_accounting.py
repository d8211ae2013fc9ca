import numpy as np
import pytest
from opacus.accountants import PRVAccountant
from scipy import stats

from fedloom.exchange.keys import PrivateKey
from fedloom.privacy import accounting
from fedloom.privacy.budget import Budget, Purpose

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:Optimal order")


@pytest.mark.parametrize("epsilon", [0.05, 0.3, 1, 3, 20, accounting.MAX_EPSILON])
def test_mu_and_epsilon_convert_both_ways(epsilon):
    assert accounting.epsilon_of(accounting.mu_for(epsilon)) == pytest.approx(epsilon, rel=1e-6)


@pytest.mark.parametrize("epsilon", [0.3, 3])
@pytest.mark.parametrize(
    "purposes", [("columns", "ratings", "updates"), ("progress", "result")], ids=["trains", "held"]
)
def test_all_releases_of_a_row_add_up_to_epsilon_by_opacuss_accountant(epsilon, purposes):
    budget, accountant = Budget(epsilon, 1e-5, 20, True, columns=9, surveyed=7), PRVAccountant()
    accountant.history = [
        (budget.noise(purpose), 1.0, 7 if purpose == "columns" else budget.releases(purpose))
        for purpose in map(Purpose, ("rows", *purposes))
    ]
    found = accountant.get_epsilon(1e-5, eps_error=epsilon / 200)
    assert found == pytest.approx(epsilon, rel=0.01)


def delta_by_convolution(epsilon, mechanisms, step=2e-4, reach=8):
    """From the distribution of the privacy loss of removing a row, on a grid."""
    edges = np.arange(-reach, reach + step / 2, step)
    size = len(edges) - 1
    spectrum, shift = 1, 0
    for noise, rate, count in mechanisms:
        with np.errstate(invalid="ignore"):
            outputs = noise**2 * np.log((np.exp(edges) - 1 + rate) / rate) + 0.5
        outputs = np.nan_to_num(outputs, nan=-np.inf)
        below = rate * stats.norm.cdf(outputs, 1, noise) + (1 - rate) * stats.norm.cdf(
            outputs, 0, noise
        )
        spectrum *= np.fft.rfft(np.fft.ifftshift(np.diff(below))) ** count
        shift += count * step / 2
    masses, losses = np.fft.fftshift(np.fft.irfft(spectrum, size)), edges[:-1] + shift
    return masses @ np.maximum(1 - np.exp(epsilon - losses), 0)


@pytest.mark.parametrize("epsilon", [1, 3])
def test_the_noise_of_dp_sgd_is_enough_and_no_more_by_an_independent_accountant(epsilon):
    budget = Budget(epsilon, 1e-5, 10, True, columns=5, surveyed=5)
    others = [
        (budget.noise(Purpose(p)), 1, n) for p, n in [("rows", 1), ("columns", 5), ("ratings", 10)]
    ]
    mechanisms = [(budget.sampled_noise(1 / 16, 16), 1 / 16, 160), *others]
    assert delta_by_convolution(epsilon, mechanisms) <= 1e-5
    assert delta_by_convolution(0.96 * epsilon, mechanisms) > 1e-5


def test_a_secret_differs_by_key_and_by_purpose():
    one, other = PrivateKey.generate(), PrivateKey.generate()
    assert one.derive("noise", 1) == one.derive("noise", 1)
    assert len({one.derive("noise", 1), one.derive("noise", 2), other.derive("noise", 1)}) == 3
