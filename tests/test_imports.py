"""No module imports itself by way of others. import-linter holds only the order of the packages."""

from graphlib import TopologicalSorter

import grimp


def test_imports_have_no_cycle():
    # Imports inside functions, and those for type checking, count too.
    graph = grimp.build_graph("comet_sim", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "comet_sim.spec.job" in imports["comet_sim.run.simulate"]
    # Raises CycleError, which lists the modules of a cycle.
    TopologicalSorter(imports).prepare()
