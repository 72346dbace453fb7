"""Writers of small TOSA models and PTO kernels."""

from comet_sim.frontends.mlir.source import read_module
from comet_sim.frontends.mlir.tosa.read import read_model


def tensor(shape):
    """`2x3` has 32-bit floats; `2x3xi8` says what it has."""
    return f"tensor<{shape}>" if shape.rpartition("x")[2][0] in "ifb" else f"tensor<{shape}xf32>"


class Function:
    """Operation k is on line k + 2, in pretty syntax."""

    def __init__(self, *shapes, name="main"):
        self.types = {f"%arg{k}": tensor(shape) for k, shape in enumerate(shapes)}
        self.arguments = list(self.types)
        self.name = name
        self.lines = []

    def op(self, name, shape, *operands, attributes=""):
        result = f"%{len(self.lines)}"
        self.types[result] = tensor(shape)
        self.lines.append(
            f"{result} = tosa.{name} {', '.join(operands)} {{{attributes}}}"
            f" : ({', '.join(self.types[x] for x in operands)}) -> {tensor(shape)}"
        )
        return result

    def constant(self, number, shape="1x1x1"):
        return self.op("const", shape, attributes=f"values = dense<{number}> : {tensor(shape)}")

    def transpose(self, value, shape, *order):
        perms = f"perms = array<i32: {', '.join(map(str, order))}>"
        return self.op("transpose", shape, value, attributes=perms)

    def reduce(self, kind, value, axis):
        shape = self.shape(value).split("x")
        shape[axis] = "1"
        return self.op(f"reduce_{kind}", "x".join(shape), value, attributes=f"axis = {axis} : i32")

    def map(self, name, first, *others):
        return self.op(name, self.shape(first), first, *others)

    def softmax(self, x, axis):
        powers = self.map("exp", self.map("sub", x, self.reduce("max", x, axis)))
        return self.map("mul", powers, self.map("reciprocal", self.reduce("sum", powers, axis)))

    def rms_norm(self, x):
        mean = self.map("mul", self.reduce("sum", self.map("mul", x, x), 2), self.constant(0.125))
        return self.map("mul", x, self.map("rsqrt", self.map("add", mean, self.constant(0.01))))

    def layer_norm(self, x):
        mean = self.map("mul", self.reduce("sum", x, 2), self.constant(0.125))
        return self.rms_norm(self.map("sub", x, mean))

    def shape(self, value):
        return self.types[value][len("tensor<") : -1]

    def text(self, *results):
        results = results or list(self.types)[-1:]
        arguments = ", ".join(f"{name}: {self.types[name]}" for name in self.arguments)
        types = ", ".join(self.types[name] for name in results)
        end = f"return {', '.join(results)} : {types}\n}}\n"
        return "\n".join([f"func.func @{self.name}({arguments}) -> ({types}) {{", *self.lines, end])


def saved(folder, text, name="model.mlir"):
    path = folder / name
    path.write_text(text if isinstance(text, str) else text.text(), encoding="utf-8")
    return path


def graph_of(folder, text, function=None, **sizes):
    return read_model(read_module(saved(folder, text)), sizes, function).graph


class Kernel:
    """A kernel with the argument `rank`. Types after a colon are left out: values have theirs."""

    def __init__(self, *integers):
        self.arguments = [f"%{name}: i32" for name in ("rank", *integers)]
        self.constants = {}
        self.lines = []

    def number(self, value, type_="i32"):
        name = f"%{type_}_{value}"
        self.constants[name] = f"{name} = arith.constant {value} : {type_}"
        return name

    def buffer(self, name, *shape, element="f32"):
        """A view %NAME of all of a new pointer argument, NAME_ptr."""
        self.arguments.append(f"%{name}_ptr: !pto.ptr<{element}>")
        sizes = ", ".join(self.number(extent, "index") for extent in shape)
        steps = [1]
        for extent in shape[:0:-1]:
            steps.insert(0, steps[0] * extent)
        strides = ", ".join(self.number(step, "index") for step in steps)
        type_ = "x".join([*map(str, shape), element])
        return self.add(
            f"%{name} = pto.make_tensor_view %{name}_ptr, shape = [{sizes}],"
            f" strides = [{strides}] : !pto.tensor_view<{type_}>"
        )

    def signal(self, name, elements=1):
        return self.buffer(name, elements, element="i32")

    def tiles(self, type_, *names):
        return self.add(*(f"%{name} = pto.alloc_tile : !pto.tile_buf<{type_}>" for name in names))

    def add(self, *lines):
        self.lines += lines
        return self

    def on(self, rank, *lines):
        test = f"%is{len(self.lines)}"
        compare = f"{test} = arith.cmpi eq, %rank, {self.number(rank)} : i32"
        return self.add(compare, f"scf.if {test} {{", *lines, "}")

    def notify(self, signal, value, how="set"):
        mode = f"{{notifyOp = #pto<notify_op {how}>}}"
        return f"pto.comm.tnotify(%{signal}, {self.number(value)}) {mode}"

    def wait(self, signal, comparison, value, name="twait"):
        mode = f"{{cmp = #pto<wait_cmp {comparison}>}}"
        return f"pto.comm.{name}(%{signal}, {self.number(value)}) {mode}"

    def text(self):
        header = f"func.func @kernel({', '.join(self.arguments)}) {{"
        return "\n".join([header, *self.constants.values(), *self.lines, "return\n}\n"])
