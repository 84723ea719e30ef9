import graphlib

import grimp


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and for type checks count too."""
    graph = grimp.build_graph("lexci", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(graphlib.TopologicalSorter(imports).static_order())  # raises, and names the circle
    assert order.index("lexci.core.spec") < order.index("lexci.core.policy")
