"""From nodes of the graph to LLVM source, in which every value is a row of lanes.

A generated function is `void name(work, source, target)`: three pointers to rows. The text holds
generated names and numbers only.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from popdyn.codegen import vector_math
from popdyn.codegen.graph import BOOLEAN, Node, ordered
from popdyn.codegen.lanes import LANES
from popdyn.codegen.vector_math import REAL, TRUTH, real

Place = tuple[str, int]  # "work", "source" or "target", and a row
Stores = Sequence[tuple[Place, Node]]

# LLVM's time grows faster than a function's length, so long ones are cut into parts.
_PART_LENGTH = 800
_ARGUMENTS = "ptr %work, ptr %source, ptr %target"
_INSTRUCTIONS = {
    **{op: f"f{op} contract {REAL}" for op in ("add", "sub", "mul", "div")},
    **{op: f"fcmp o{op} {REAL}" for op in ("lt", "le", "eq")},
    **{op: f"{op} {TRUTH}" for op in ("and", "or", "xor")},
    "neg": f"fneg {REAL}",
}


class Module:
    """Functions that share a workspace, whose rows from `first_spare` on are theirs to use."""

    def __init__(self, first_spare: int) -> None:
        self._first_spare = self.n_rows = first_spare
        self.operations: dict[str, int] = {}
        self._definitions: list[str] = []
        self._declarations: set[str] = set()

    def text(self) -> str:
        return "\n".join([*sorted(self._declarations), *self._definitions])

    def define(self, name: str, stores: Stores, places: Mapping[Node, Place]) -> None:
        """Add a function that reads the nodes in `places` and makes all the stores at once."""
        steps = ordered([node for _, node in stores], lambda n: n in places or not n.args)
        self.operations[name] = len(steps)
        position = {node: at for at, node in enumerate(steps)}
        last_use = {arg: at for at, node in enumerate(steps) for arg in node.args}
        due = _schedule(stores, places, position, last_use)
        for at, waiting in due.items():
            for _, node in waiting:
                last_use[node] = max(last_use.get(node, 0), at)

        places, spare = dict(places), self._first_spare
        calls: list[str] = []
        for begin in range(0, len(steps) + 1, _PART_LENGTH):
            end = begin + _PART_LENGTH
            part = _Part(places, self._declarations)
            for at in range(begin, min(end, len(steps) + 1)):
                if at < len(steps):
                    part.compute(steps[at])
                    if last_use[steps[at]] >= end:
                        places[steps[at]], spare = ("work", spare), spare + 1
                        part.store([(places[steps[at]], steps[at])])
                part.store(due.get(at, []))
            calls.append(f"{name}.{len(calls)}" if len(steps) >= _PART_LENGTH else name)
            self._add(calls[-1], part.lines)
        if calls != [name]:
            self._add(name, [f"call void @{called}({_ARGUMENTS})" for called in calls])
        self.n_rows = max(self.n_rows, spare)

    def _add(self, name: str, lines: list[str]) -> None:
        body = "\n  ".join([*lines, "ret void"])
        linkage = "internal " if "." in name else ""
        self._definitions.append(
            f"define {linkage}void @{name}({_ARGUMENTS}) nounwind {{\n  {body}\n}}\n"
        )


def _schedule(
    stores: Stores,
    places: Mapping[Node, Place],
    position: Mapping[Node, int],
    last_use: Mapping[Node, int],
) -> dict[int, list[tuple[Place, Node]]]:
    """Each store as early as it can be: once its value exists and its row's old value is spent."""
    end = len(position)
    busy_until = {place: last_use.get(node, 0) for node, place in places.items()}
    busy_until |= {places[node]: end for _, node in stores if node in places}
    due = defaultdict(list)
    for place, node in stores:
        due[max(position.get(node, end), busy_until.get(place, 0))].append((place, node))
    return due


class _Part:
    """The lines of one LLVM function."""

    def __init__(self, places: Mapping[Node, Place], declarations: set[str]) -> None:
        self.lines: list[str] = []
        self._places, self._declarations = places, declarations
        self._values: dict[Node, tuple[str, bool]] = {}  # a name, and whether it is a truth value

    def _line(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def _address(self, place: Place) -> str:
        return self._line(f"getelementptr {REAL}, ptr %{place[0]}, i64 {place[1]}")

    def _operand(self, node: Node, truth: bool = False) -> str:
        if node not in self._values:
            if node.op == "constant":
                self._values[node] = real(node.value), False
            else:
                address = self._address(self._places[node])
                self._values[node] = self._line(f"load {REAL}, ptr {address}, align 8"), False
        name, is_truth = self._values[node]
        if is_truth == truth:
            return name
        if truth:
            return self._line(f"fcmp one {REAL} {name}, zeroinitializer")
        return self._line(f"select {TRUTH} {name}, {REAL} {real(1)}, {REAL} zeroinitializer")

    def store(self, stores: Stores) -> None:
        values = [self._operand(node) for _, node in stores]
        for (place, _), value in zip(stores, values, strict=True):
            address = self._address(place)
            self.lines.append(f"store {REAL} {value}, ptr {address}, align 8")

    def compute(self, node: Node) -> None:
        op = node.op
        if op == "select":
            truth, (a, b) = self._operand(node.args[0], True), map(self._operand, node.args[1:])
            name = self._line(f"select {TRUTH} {truth}, {REAL} {a}, {REAL} {b}")
        elif op in _INSTRUCTIONS:
            operands = [self._operand(arg, op in ("and", "or", "xor")) for arg in node.args]
            name = self._line(f"{_INSTRUCTIONS[op]} {', '.join(operands)}")
        else:
            name = self._function(op, self._operand(node.args[0]))
        self._values[node] = name, op in BOOLEAN

    def _function(self, op: str, x: str) -> str:
        if op in ("exp", "log"):
            name = f"%v{len(self.lines)}"
            self.lines += getattr(vector_math, op)(name, x)
            return name
        if op in ("sqrt", "floor"):
            self._declarations.add(f"declare {REAL} @llvm.{op}.v{LANES}f64({REAL})")
            return self._line(f"call {REAL} @llvm.{op}.v{LANES}f64({REAL} {x})")
        self._declarations.add(f"declare double @{op}(double)")  # from the C library
        row = "poison"
        for lane in range(LANES):
            argument = self._line(f"extractelement {REAL} {x}, i32 {lane}")
            value = self._line(f"call double @{op}(double {argument})")
            row = self._line(f"insertelement {REAL} {row}, double {value}, i32 {lane}")
        return row
