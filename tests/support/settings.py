"""Stack configuration as tests write it: a map without the `metalfleet:` prefix, secrets as `SecretStr`."""

from pathlib import Path

from metalfleet.stacks.environment import Environment, InvalidEnvironmentError

ROOT = Path(__file__).parents[2]


def on(sandbox, **clusters):
    """The keys that put a stack on these sandbox clusters."""
    return {
        "bundle": str(sandbox.bundle),
        "clusters": {name: {"kubeconfig": str(cluster.kubeconfig)} for name, cluster in clusters.items()},
    }


def environment(config, base=ROOT):
    config = {"clusters": {"mgmt": {"kubeconfig": "mgmt.kubeconfig"}}, **config}
    return Environment.from_config({f"metalfleet:{key}": value for key, value in config.items()}, base)


def mistakes(config):
    """What `check` says of it, a line for each mistake."""
    try:
        problems = environment(config).unworkable()
    except InvalidEnvironmentError as error:
        problems = error.problems
    return [str(problem) for problem in problems]
