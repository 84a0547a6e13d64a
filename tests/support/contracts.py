"""Two contracts of our own for import-linter. `.importlinter` names them."""

from collections import Counter

from importlinter import Contract, ContractCheck, fields, output


class _Listing(Contract):
    """Is broken by each sentence that `problems` yields."""

    def check(self, graph, verbose):
        problems = sorted(self.problems(graph))
        return ContractCheck(kept=not problems, metadata={"problems": problems})

    def render_broken_contract(self, check):
        for problem in check.metadata["problems"]:
            output.print_error(problem, bold=False)


class PrivateModules(_Listing):
    """A module whose name starts with an underscore is imported only from within its package."""

    def problems(self, graph):
        for importer in graph.modules:
            for imported in graph.find_modules_directly_imported_by(importer):
                package, is_private, _ = imported.rpartition("._")
                if is_private and not f"{importer}.".startswith(f"{package}."):
                    yield f"{importer} imports {imported}. Have {package} export the name."


class FolderSize(_Listing):
    """No package holds more than `most` modules, not counting its __init__ or its packages."""

    most = fields.IntegerField()

    def problems(self, graph):
        leaves = (m for m in graph.modules if "." in m and not graph.find_children(m))
        for package, count in Counter(module.rpartition(".")[0] for module in leaves).items():
            if count > self.most:
                yield f"{package} has {count} modules. Give some a package of their own."
