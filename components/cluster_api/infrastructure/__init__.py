"""The infrastructure providers. Each has a module here, with one subclass of `Infrastructure`."""

import importlib
import operator
import pkgutil
from functools import reduce
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from metalfleet.components.cluster_api.infrastructure.base import Infrastructure

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

PROVIDERS: list[type[Infrastructure]] = Infrastructure.__subclasses__()

if TYPE_CHECKING:
    AnyInfrastructure = Infrastructure
else:
    AnyInfrastructure = Annotated[reduce(operator.or_, PROVIDERS), Field(discriminator="provider")]
