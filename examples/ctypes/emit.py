#!/usr/bin/env python3
"""Turns one package of a genverbs model into a Python module for ctypes.

usage: genverbs model | emit.py PACKAGE GOARCH > module.py

It binds constants, structs, unions and exported functions. Bitfields, inline
functions and error conventions are left out, though the model has them.
"""
import json
import sys

PRELUDE = '''\
# Generated from a genverbs model. Do not edit.
import ctypes as _c


class _Member:
    """A member at the offset that the model gives, so ctypes lays nothing out."""

    def __init__(self, offset, ctype):
        self.offset, self.ctype = offset, ctype

    def _box(self, record):
        box = type("box", (_c.Structure,), {"_fields_": [("value", self.ctype())]})
        return box.from_buffer(record, self.offset)

    def __get__(self, record, owner):
        return self if record is None else self._box(record).value

    def __set__(self, record, value):
        self._box(record).value = value


def _record(name, unit, count, members):
    return type(name, (_c.Structure,), {"_fields_": [("_storage", unit * count)], **members})


def _function(name, result, *params):
    prototype = _c.CFUNCTYPE(result, *params, use_errno=True)
    # The symbol is looked up at the call, as an older library may lack it.
    return lambda *args: prototype((name, _library))(*args)

'''


def record_name(name):
    # C keeps tags apart from functions, and Python does not.
    return "struct_" + name.replace(".", "__")


def ctype(t, cpu):
    """Returns a Python expression for a type of the model."""
    kind = t["kind"]
    if kind in ("int", "enum"):
        return f"_c.c_{'' if t.get('signed') else 'u'}int{8 * t['size']}"
    if kind == "float":
        return "_c.c_float" if t["size"] == 4 else "_c.c_double"
    if kind == "record":
        return record_name(t["name"])
    if kind == "array":
        return f"({ctype(t['elem'], cpu)} * {t.get('lens', {}).get(cpu, t.get('len', 0))})"
    if kind == "pointer":
        special = {"void": "_c.c_void_p", "char": "_c.c_char_p"}
        return special.get(t["elem"]["kind"]) or f"_c.POINTER({ctype(t['elem'], cpu)})"
    return {"void": "None", "bool": "_c.c_bool", "char": "_c.c_char", "func": "_c.c_void_p"}[kind]


def emit(package, cpu):
    yield PRELUDE
    yield f"_library = _c.CDLL({package['library']!r})"
    for c in package["constants"] or []:
        value = c.get("values", {}).get(cpu, c["value"])
        read = {"array": str, "float": float}.get(c["type"]["kind"], int)
        yield f"{c['name']} = {read(value)!r}"
    for r in package["records"] or []:
        size = r.get("size", {}).get(cpu, 0)
        unit = min(r.get("align", {}).get(cpu, 1), 8)
        yield f"{record_name(r['name'])} = _record({r['name']!r}, _c.c_uint{8 * unit}, {size // unit}, {{"
        for f in r.get("fields", []):
            if "bits" not in f:
                yield f"    {f['name']!r}: _Member({f['bit_offset'][cpu] // 8}, lambda: {ctype(f['type'], cpu)}),"
        yield "})"
    for f in package["functions"] or []:
        if f["linkage"] == "exported":
            symbol = f.get("variadic", {}).get("symbol", f["name"])
            types = [f["result"]] + [p["type"] for p in f["params"] or []]
            yield f"{f['name']} = _function({symbol!r}, {', '.join(ctype(t, cpu) for t in types)})"


def main():
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    name, cpu = sys.argv[1:]
    model = json.load(sys.stdin)
    if model.get("format") not in (1, 2, 3):
        sys.exit("emit.py reads model formats 1 to 3 only")
    packages = {p["name"]: p for p in model["packages"]}
    if name not in packages:
        sys.exit(f"the model has no package {name}, only {', '.join(packages)}")
    if any(cpu not in r["size"] for r in packages[name]["records"] or [] if "size" in r):
        sys.exit(f"the model has no layouts for {cpu}")
    print("\n".join(emit(packages[name], cpu)))


if __name__ == "__main__":
    main()
