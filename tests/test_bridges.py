import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from helpers import close, random_arrays, random_policy
from jax.test_util import check_grads

import mdpgrad as mg
import mdpgrad.jax
import mdpgrad.torch


@pytest.fixture(params=[(0.9, False), (1, True)])
def case(request):
    discount, minimize = request.param
    mdp = mg.MDP(*random_arrays(rng := np.random.default_rng(0), 4, 3), discount, minimize=minimize)
    return mdp, np.array([random_policy(rng, mdp) for _ in range(2)])


def test_torch(case):
    mdp, tables = case
    given = torch.tensor(tables, requires_grad=True)
    assert torch.autograd.gradcheck(lambda p: mdpgrad.torch.value(mdp, p), given)
    assert torch.autograd.gradcheck(lambda z: mdpgrad.torch.value(mdp, z.softmax(-1)), given)
    single = mdpgrad.torch.value(mdp, given[0].float())
    assert single.dtype == torch.float32 and single.shape == ()
    close(single.item(), mg.evaluate(mdp, tables[0]).value, 1e-5)
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.grad(single, given, create_graph=True)
    with pytest.raises(mg.ModelError, match="apply a softmax"):
        mdpgrad.torch.value(mdp, 2 * given)


def test_jax(case):
    mdp, tables = case
    jax.config.update("jax_enable_x64", True)

    def value(table):
        return mdpgrad.jax.value(mdp, table)

    check_grads(value, (jnp.array(tables[0]),), 1, eps=1e-6)
    check_grads(lambda z: value(jax.nn.softmax(z)), (jnp.array(tables),), 1)
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(value)))(tables)
    close(values, [mg.evaluate(mdp, table).value for table in tables])
    close(gradients, [mg.evaluate(mdp, table).gradient for table in tables])
    assert value(tables[0].astype(np.float32)).dtype == np.float32
