"""The commands."""

from typing import Annotated

from typer import Option, Typer

import mdpgrad as mg
from mdpgrad.cli import output, parsing
from mdpgrad.cli.options import Discount, Json, Model, Plot, Settings
from mdpgrad.cli.running import guarded

app = Typer(
    help="Exact policy gradients and certified solutions of finite MDPs, discounted or not.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command()
@guarded
def optimize(
    model: Model,
    discount: Discount = None,
    settings: Settings = None,
    method: Annotated[str, Option(help=f"One of {', '.join(parsing.METHODS)}.")] = "NaturalPG",
    step: Annotated[
        str | None, Option(help="A number, or a rule such as 'Geometric(0.05, 1.1)'.")
    ] = None,
    iterations: Annotated[int, Option(help="The number of updates.")] = 200,
    features: Annotated[
        str | None, Option(help="A .npy file, or a number of uniformly random features.")
    ] = None,
    centered: Annotated[bool | None, Option("--centered", help="For projected methods.")] = None,
    floor: Annotated[float | None, Option(help="The least probability, for DirectPG.")] = None,
    json: Json = False,
    plot: Plot = None,
) -> str:
    """Run a policy gradient method."""
    output.check_picture(plot)
    mdp = parsing.model(model, discount, parsing.settings(settings or ()))
    chosen = parsing.method(method, mdp, step, features, centered=centered, floor=floor)
    run = mg.optimize(mdp, chosen, iterations)
    output.save_picture(plot, run.plot, *([run.plot_policy] if mdp.grid else []))
    if json:
        return output.as_json(run, ["value", "values", "policy", "parameters", "history"])
    return output.as_text(output.headline(run) | {"method": chosen, "iterations": run.iterations})


@app.command()
@guarded
def evaluate(
    model: Model,
    discount: Discount = None,
    settings: Settings = None,
    policy: Annotated[
        str, Option(help="uniform, action indices such as 0,2,1, or a .npy or .json file.")
    ] = "uniform",
    json: Json = False,
    plot: Plot = None,
) -> str:
    """Find the values, visitation and gradient of a policy."""
    output.check_picture(plot)
    mdp = parsing.model(model, discount, parsing.settings(settings or ()))
    found = mg.evaluate(mdp, parsing.policy(policy, mdp))
    output.save_picture(plot, found.plot)
    if json:
        fields = "value values policy q advantages visitation occupancy gradient recurrent"
        return output.as_json(found, [*fields.split(), "error_bound"])
    bound = {"error bound": found.error_bound} if found.error_bound else {}
    columns = {"state": mdp.states, "value": found.values, "visitation": found.visitation}
    return output.as_text(output.headline(found) | bound, columns)
