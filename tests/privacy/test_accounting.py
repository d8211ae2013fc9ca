import pytest

from fedloom.exchange.keys import PrivateKey
from fedloom.privacy import accounting


@pytest.mark.parametrize("epsilon", [0.05, 0.3, 1, 3, 20, accounting.MAX_EPSILON])
def test_mu_and_epsilon_convert_both_ways(epsilon):
    assert accounting.epsilon_of(accounting.mu_for(epsilon)) == pytest.approx(epsilon, rel=1e-6)


def test_a_secret_differs_by_key_and_by_purpose():
    one, other = PrivateKey.generate(), PrivateKey.generate()
    assert one.derive("noise", 1) == one.derive("noise", 1)
    assert len({one.derive("noise", 1), one.derive("noise", 2), other.derive("noise", 1)}) == 3
