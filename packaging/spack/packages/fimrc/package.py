"""The Spack recipe. docs/install.md says how to use it."""

from pathlib import Path

from spack.package import *


class Fimrc(MakefilePackage):
    """A memory-registration cache for unchanged libfabric programs."""

    # The sources are the clone that holds this recipe.
    git = Path(__file__).resolve().parents[4].as_uri()

    license("MIT")

    version("main", branch="main")

    variant("elfutils", default=True, description="Show source lines for call sites")

    depends_on("c", type="build")
    depends_on("libfabric@1.17:")
    depends_on("rdma-core")
    depends_on("jansson")
    depends_on("elfutils", when="+elfutils")

    requires("platform=linux")

    @property
    def build_targets(self):
        elfutils = "yes" if self.spec.satisfies("+elfutils") else "no"
        return [f"PREFIX={self.prefix}", f"ELFUTILS={elfutils}"]

    @property
    def install_targets(self):
        return ["install", *self.build_targets]
