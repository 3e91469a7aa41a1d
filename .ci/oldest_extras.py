"""Prints the oldest version of each package that tokguard's extras allow, for pip."""

import sys
from importlib.metadata import requires

from packaging.requirements import Requirement

for text in requires("tokguard") or ():
    requirement = Requirement(text)
    floors = [each.version for each in requirement.specifier if each.operator == ">="]
    if not floors:
        sys.exit(f"{requirement.name} needs a least version")
    print(f"{requirement.name}=={floors[0]}")
