import graphlib

import grimp


def test_no_modules_import_each_other_in_a_circle():
    """Imports under TYPE_CHECKING and inside functions count too."""
    graph = grimp.build_graph("wardn", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "wardn.judge.reviewer" in imports["wardn.judge.loading"]
    graphlib.TopologicalSorter(imports).prepare()  # its CycleError names the circle
